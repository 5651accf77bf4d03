"""Reductions over NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gpufma.backends.reference import accumulator, rounding, tiles
from gpufma.backends.reference.accumulator import MAX_TERMS, Factor
from gpufma.backends.reference.floats import estimates, matrix
from gpufma.core import blocks
from gpufma.core.blocks import Box
from gpufma.core.types import Bits, Format, Rounding
from gpufma.ir.jobs import Extreme, Partial, Sum, concatenated, merged

_EXTREMES = 1 << 18  # results at a time, which bounds the temporaries


def _exact_product(first: Factor, second: Factor) -> Partial:
    (x, x_format), (y, y_format) = first, second
    job = Sum((x_format, y_format), ((0, 1),), 0, x_format, Rounding.NEAREST_EVEN)
    return matrix.tile_product(first, second) or partial_sums(job, [x, y], 2)


_EXACT = tiles.Method(
    accumulator.tile_sum, _exact_product, merged, Partial.carried, Partial.of_low_words
)
_ESTIMATED = tiles.Method(
    estimates.of_tile, estimates.of_matrices, estimates.merged, lambda x: x, estimates.doubting_nan
)


def _round_exactly(job: Sum, views: Sequence[Bits], output: Bits) -> None:
    def emit(box: Box, partial: Partial) -> None:
        bits = rounding.round_partial(partial, job.result, job.rounding)
        blocks.within(output, box)[...] = bits.reshape(blocks.box_shape(box))

    tiles.accumulate(_EXACT, job, views, output.ndim, emit)


def _settle(job: Sum, views: Sequence[Bits], output: Bits, doubtful: Bits) -> None:
    """Round the sums at the flat places `doubtful` exactly; or all, if that is no slower."""
    step = MAX_TERMS // math.prod(views[0].shape[output.ndim :])
    if not step or 8 * len(doubtful) > output.size:
        _round_exactly(job, views, output)
        return
    for start in range(0, len(doubtful), step):
        places = np.unravel_index(doubtful[start : start + step], output.shape)
        bits = np.empty(len(places[0]), output.dtype)
        _round_exactly(job, [view[places] for view in views], bits)
        output[places] = bits


def exact_sum(job: Sum, views: Sequence[Bits], output: Bits) -> None:
    def emit(box: Box, estimate: estimates.Estimate) -> None:
        bits, doubtful = estimates.rounded(estimate, job.result, job.rounding)
        own = blocks.within(output, box)
        own[...] = bits.reshape(own.shape)
        if len(places := np.flatnonzero(doubtful)):
            _settle(job, [blocks.within(view, box) for view in views], own, places)

    if estimates.applies(job, math.prod(views[0].shape[output.ndim :])):
        tiles.accumulate(_ESTIMATED, job, views, output.ndim, emit)
    else:
        _round_exactly(job, views, output)


def sum_of_vectors(job: Sum, vectors: Sequence[Bits]) -> Bits:
    """As `exact_sum`, for a single sum or dot product of packed vectors that fit a tile."""
    factors = [(x[np.newaxis], fmt) for x, fmt in zip(vectors, job.operands)]
    if estimates.applies(job, len(vectors[0])):
        bits, doubtful = estimates.rounded(estimates.of_tile(factors, 1), job.result, job.rounding)
        if not doubtful[0]:
            return bits
    return rounding.round_partial(accumulator.tile_sum(factors, 1), job.result, job.rounding)


def partial_sums(job: Sum, views: Sequence[Bits], kept: int) -> Partial:
    found: dict[tuple[int, ...], Partial] = {}

    def emit(box: Box, partial: Partial) -> None:
        found[tuple(part.start for part in box)] = partial

    tiles.by_rows(_EXACT, job, views, kept, emit)
    return concatenated([found[start] for start in sorted(found)])


def extreme(job: Extreme, view: Bits, output: Bits) -> None:
    for box in blocks.boxes(output.shape, _EXTREMES):
        _extreme(job, blocks.within(view, box), blocks.within(output, box))


def _extreme(job: Extreme, view: Bits, output: Bits) -> None:
    axes, fmt = tuple(range(output.ndim, view.ndim)), job.operand
    if not isinstance(fmt, Format):
        output[...] = view.any(axes) if job.greatest else view.all(axes)
        return
    # As integers, positive floats sort upwards and negative ones downwards.
    signed = view.view(view.dtype.str.replace("u", "i"))
    if job.result is not fmt:
        if job.greatest:
            output[...] = np.bitwise_or.reduce(view, axes) & fmt.magnitude
        else:  # +0 is the least unsigned integer, and -0 the least signed one
            output[...] = (view.min(axes) != 0) & (signed.min(axes) != -fmt.sign)
        return
    most_positive, most_negative = np.array(signed.max(axes)), np.array(view.max(axes))
    if job.greatest:
        found = np.where(most_positive >= 0, most_positive.view(fmt.bits), view.min(axes))
    else:
        found = np.where(most_negative >= fmt.sign, most_negative, view.min(axes))
    nan = (most_positive > fmt.infinity) | (most_negative > fmt.sign | fmt.infinity)
    output[...] = np.where(nan, fmt.nan, found)
