"""Checks each new shader of a maximum, minimum, any or all against the reference."""

from __future__ import annotations

from gpufma.backends.checking import reduced, reduction_trials
from gpufma.backends.wgpu.checks.rows import on_adapter
from gpufma.backends.wgpu.runtime.compiled_aggregate import CompiledAggregate
from gpufma.backends.wgpu.runtime.errors import require_same


def check(compiled: CompiledAggregate) -> None:
    """Raise a ShaderFault unless every bit is the reference's."""
    job, rank, lanes = compiled.form
    operands, _ = reduction_trials(job, 0)
    actual = on_adapter(compiled.context, job, operands, rank, lanes > 1, compiled.launch)
    require_same(actual, reduced(job, operands), operands)
