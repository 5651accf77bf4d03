"""What the back end asks of reductions. The caller holds the context, also during each run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from gpufma.backends.memory import View
from gpufma.backends.protocol import Run
from gpufma.backends.wgpu.compiler import Compiler
from gpufma.backends.wgpu.reductions import aggregates
from gpufma.backends.wgpu.reductions.bins import Bins
from gpufma.backends.wgpu.reductions.scans import FloatScan, IntegerScan
from gpufma.backends.wgpu.reductions.segments import Segments
from gpufma.backends.wgpu.reductions.sums import Summation
from gpufma.backends.wgpu.runtime import budget, compiled_aggregate, compiled_sum
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.ir.jobs import Binned, Reduction, Scan, Segmented, Sum
from gpufma.ir.partials import Partial, concatenated


def _require_short(job: Reduction) -> None:
    """One invocation must be able to take a segment. No fold of an aggregate is longer."""
    cost = compiled_sum.cost_of(job) if isinstance(job, Sum) else compiled_aggregate.cost_of(job)
    if cost.of_row(compiled_sum.SEGMENT) > budget.INVOCATION:
        raise ValueError(
            "this kernel is too long to run inside a reduction on an adapter; "
            "store its results and reduce those, or use device='host'"
        )


def _run_grouped(
    context: Context,
    compiler: Compiler,
    job: Scan | Segmented | Binned,
    operands: Sequence[View],
    results: Sequence[View],
) -> None:
    """Its shaders are looked up at each run, so that the cache alone keeps them."""
    if isinstance(job, Scan):
        kind = FloatScan if isinstance(job.total, Sum) else IntegerScan
        kind.checked(context, compiler, job)(operands, results)
    elif isinstance(job, Segmented):
        Segments.checked(context, compiler, job)(operands, results)
    else:
        Bins.checked(context, compiler, job)(operands, results)


def prepare(
    context: Context,
    compiler: Compiler,
    job: Reduction | Scan | Segmented | Binned,
    operands: Sequence[View],
    results: Sequence[View],
) -> Run:
    """There is one result, which is contiguous if it lies on the adapter."""
    if isinstance(job, Scan | Segmented | Binned):
        return partial(_run_grouped, context, compiler, job)
    _require_short(job)
    if isinstance(job, Sum):
        return Summation(context, compiler, job, operands, results[0].ndim).run
    return partial(aggregates.run, context, compiler, job)


def partial_sums(
    context: Context, compiler: Compiler, job: Sum, operands: Sequence[View], kept: int
) -> Partial:
    _require_short(job)
    return concatenated(list(Summation(context, compiler, job, operands, kept).partials(operands)))
