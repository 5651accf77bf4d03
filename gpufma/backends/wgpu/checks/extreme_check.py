"""Checks each new shader of a maximum, minimum, any or all against the reference."""

from __future__ import annotations

import numpy as np

from gpufma.backends.wgpu.checks.rows import PACKET, ROWS, hard_rows, on_adapter, on_reference
from gpufma.backends.wgpu.runtime.compiled_extreme import CompiledExtreme
from gpufma.backends.wgpu.runtime.errors import require_same
from gpufma.core.types import MASK, Format


def check(compiled: CompiledExtreme) -> None:
    """Raise a ShaderFault unless every bit is the reference's."""
    job, rank, lanes = compiled.form
    (element,), length = job.operands, 2 * PACKET + 3
    masks = np.eye(ROWS, length, dtype=bool) == job.greatest  # one element decides, or none
    rows = masks.astype(element.bits)
    if isinstance(element, Format):
        rows = hard_rows(element, length)
        rows[::3] |= element.sign
        rows[1::3] &= element.magnitude
        if job.result is MASK:
            rows = np.where(masks, rows | 1, rows & element.sign)
    actual = on_adapter(compiled.context, job, [rows], rank, lanes > 1, compiled.launch)
    require_same(actual, on_reference(job, [rows]), [rows])
