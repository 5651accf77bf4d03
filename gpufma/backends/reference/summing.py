"""Exact sums over NumPy arrays: an estimate first, and long accumulators where that is in doubt."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gpufma.backends.memory import View
from gpufma.backends.reference import accumulator, rounding
from gpufma.backends.reference.accumulator import MAX_TERMS, Factor
from gpufma.backends.reference.evaluator import HostRun
from gpufma.backends.reference.floats import estimates, matrix
from gpufma.backends.reference.tiles import Method, Tiling
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Box
from gpufma.core.rounding import Rounding
from gpufma.ir.jobs import Sum
from gpufma.ir.partials import Partial, concatenated, merged
from gpufma.ir.program import identity


def _exact_product(first: Factor, second: Factor) -> Partial:
    (x, x_format), (y, y_format) = first, second
    job = Sum(identity(x_format, y_format), ((0, 1),), (), x_format, Rounding.NEAREST_EVEN)
    return matrix.tile_product(first, second) or partial_sums(job, [x, y], 2)


_EXACT = Method(accumulator.tile_sum, _exact_product, merged, Partial.carried, Partial.of_low_words)
_ESTIMATED = Method(
    estimates.of_tile, estimates.of_matrices, estimates.merged, lambda x: x, estimates.doubting_nan
)


def _exactly(job: Sum, like: View, kept: int) -> HostRun:
    tiling = Tiling(_EXACT, job, like, kept)

    def run(views: Sequence[Bits], results: Sequence[Bits]) -> None:
        def emit(box: Box, partial: Partial) -> None:
            own = blocks.within(results[0], box)
            own[...] = rounding.round_partial(partial, job.result, job.rounding).reshape(own.shape)

        tiling.accumulate(views, emit)

    return run


def _settle(job: Sum, views: Sequence[Bits], output: Bits, doubtful: Bits) -> None:
    """Round the sums at the flat places `doubtful` exactly; or all, if that is no slower."""
    step = MAX_TERMS // math.prod(views[0].shape[output.ndim :])
    if not step or 8 * len(doubtful) > output.size:
        _exactly(job, views[0], output.ndim)(views, [output])
        return
    for start in range(0, len(doubtful), step):
        places = np.unravel_index(doubtful[start : start + step], output.shape)
        bits, chosen = np.empty(len(places[0]), output.dtype), [view[places] for view in views]
        _exactly(job.plain(), chosen[0], 1)(chosen, [bits])
        output[places] = bits


def prepare(job: Sum, like: View, kept: int) -> HostRun:
    if not estimates.applies(job, math.prod(like.shape[kept:])):
        return _exactly(job, like, kept)
    tiling = Tiling(_ESTIMATED, job, like, kept)

    def run(views: Sequence[Bits], results: Sequence[Bits]) -> None:
        def emit(box: Box, estimate: estimates.Estimate) -> None:
            bits, doubtful = estimates.rounded(estimate, job.result, job.rounding)
            own = blocks.within(results[0], box)
            own[...] = bits.reshape(own.shape)
            if len(places := doubtful.nonzero()[0]):
                _settle(job, [blocks.within(view, box) for view in views], own, places)

        tiling.accumulate(views, emit)

    return run


def partial_sums(job: Sum, views: Sequence[Bits], kept: int) -> Partial:
    found: dict[tuple[int, ...], Partial] = {}

    def emit(box: Box, partial: Partial) -> None:
        found[tuple(part.start for part in box)] = partial

    Tiling(_EXACT, job.plain(), views[0], kept).accumulate(views, emit)
    return concatenated([found[start] for start in sorted(found)])
