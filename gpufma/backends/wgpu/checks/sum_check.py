"""Checks each new shader of an exact sum against the reference."""

from __future__ import annotations

import math

import numpy as np

from gpufma.backends.wgpu.checks.rows import ROWS, hard_rows, on_adapter, on_reference
from gpufma.backends.wgpu.runtime.compiled_sum import SEGMENT, WEAVE, CompiledSum, totals_of
from gpufma.backends.wgpu.runtime.errors import require_same
from gpufma.backends.wgpu.runtime.tiles import Target, Tile
from gpufma.core.binary import Bits
from gpufma.core.types import Format
from gpufma.ir.jobs import Sum

# No packet divides this length, and an invocation takes several such rows.
_SHORT = 7


def _short_rows(job: Sum) -> list[Bits]:
    operands = [hard_rows(element, _SHORT, k) for k, element in enumerate(job.operands)]
    # In the first two families the first operand alone decides, so that its sums stay hard.
    for k, element in enumerate(job.operands):
        if k and isinstance(element, Format):
            multiplies = k in job.terms[0] if job.program.is_identity else k < job.varying
            operands[k][: ROWS // 2] = element.one if multiplies else 0
    return [x if k < job.varying else x[:, :1] for k, x in enumerate(operands)]


def check(compiled: CompiledSum) -> None:
    """Raise a ShaderFault unless every bit is the reference's."""
    context, form, job = compiled.context, compiled.form, compiled.form.job

    def in_segments(tile: Tile, target: Target) -> None:
        """It adds each row twice, so that the carried totals count too."""
        totals = totals_of(context, job, math.prod(tile.rows))
        for addends in (True, False):
            compiled.launch(tile, Target(totals.window()), addends)
            compiled.settle(totals, target)

    segments = form.stage == "segment"
    launch = in_segments if segments else compiled.launch
    short = _short_rows(job)
    # Two rows of each family, repeated until they take more than one share of an invocation.
    repeats = (SEGMENT * WEAVE if segments else 32) // _SHORT + 1
    long = [np.tile(x[:: ROWS // 8], repeats if x.shape[1] > 1 else 1) for x in short]
    for operands in (short, long):
        actual = on_adapter(context, job, operands, form.rank, form.packed, launch)
        varying = [np.tile(x, 1 + segments) for x in operands[: job.varying]]
        addends = [x[:, 0] for x in operands[job.varying :]]
        require_same(actual, on_reference(job, varying + addends), operands)
