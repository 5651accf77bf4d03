"""Reductions over NumPy arrays, tile by tile."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpufma import blocks
from gpufma.blocks import Box
from gpufma.formats import Bits, Format
from gpufma.host import accumulator, matrix, rounding, threads
from gpufma.program.reduction import Extreme, Partial, Sum, concatenated, merged

_TILE = accumulator.MAX_TERMS
# Sums of a wide range have up to 135 digits each, which bounds how many a tile may have.
_MAX_SUMS = 1 << 16


class _Rows:
    """The sums of one box of the result, while their tiles come in from several threads."""

    def __init__(self, box: Box, tiles: int) -> None:
        self.box = box
        self._waiting = tiles
        self._partials: list[Partial] = []
        self._lock = threading.Lock()

    def add(self, partials: list[Partial]) -> Partial | None:
        """The total, once the last tile is in."""
        with self._lock:
            self._partials += partials
            self._waiting -= 1
            if len(self._partials) > 1 and (len(self._partials) >= 16 or not self._waiting):
                self._partials = [merged(self._partials)]
                if self._waiting:
                    self._partials = [self._partials[0].carried()]
            return None if self._waiting else self._partials[0]


def _tile(view: Bits, count: int, axis: int) -> Bits:
    """A part of an operand as `count` sums, with its terms along `axis`."""
    flat = view.reshape(count, -1)
    flat = flat if axis else flat.T
    if flat.strides[1] in (0, flat.itemsize) and flat.dtype.isnative and flat.flags.aligned:
        return flat
    return blocks.packed(flat)


def _accumulate_matrices(
    job: Sum, views: Sequence[Bits], emit: Callable[[Box, Partial], None]
) -> None:
    *batches, rows, columns, length = views[0].shape

    def pieces(total: int, step: int) -> list[slice]:
        return [part for (part,) in blocks.boxes((total,), step)]

    def product(term: tuple[int, ...], tile: Box) -> Partial:
        factors = [(views[k][tile][(0,) * len(batches)], job.operands[k]) for k in term]
        alone = Sum(tuple(fmt for _, fmt in factors), ((0, 1),), 0, job.result, job.rounding)
        return matrix.tile_product(*factors) or partial_sums(alone, [x for x, _ in factors], 2)

    spans = pieces(length, matrix.DEPTH)
    for box in itertools.product(
        *(pieces(n, 1) for n in batches), pieces(rows, matrix.SIDE), pieces(columns, matrix.SIDE)
    ):
        pending, count = _Rows(box, len(spans)), math.prod(blocks.box_shape(box))
        partials = _addend_sums(job, views, box, count, 0)
        for span in spans:
            found = pending.add([*partials, *(product(term, (*box, span)) for term in job.terms)])
            partials = []
            if found is not None:
                emit(box, found)


def _addend_sums(job: Sum, views: Sequence[Bits], box: Box, count: int, axis: int) -> list[Partial]:
    addends = zip(views[job.varying :], job.operands[job.varying :])
    return [
        accumulator.tile_sum([(_tile(blocks.within(view, box), count, axis), fmt)], axis)
        for view, fmt in addends
    ]


def _accumulate_tiles(
    job: Sum, views: Sequence[Bits], kept: int, emit: Callable[[Box, Partial], None]
) -> None:
    """Call `emit`, from any thread, with each box of the result and its exact sums."""
    rows, reduced = views[0].shape[:kept], views[0].shape[kept:]
    length, total = math.prod(reduced), math.prod(rows)
    strides = [
        abs(s) or math.inf if n > 1 else math.inf for s, n in zip(views[0].strides, views[0].shape)
    ]
    across = min(strides[:kept], default=math.inf) < min(strides[kept:], default=math.inf)
    count = min(total, _TILE // 32) if across else min(max(_TILE // length, 1), _MAX_SUMS)
    spans = list(blocks.boxes(reduced, _TILE // count))

    def tiles() -> Iterator[tuple[_Rows, Box]]:
        for box in blocks.boxes(rows, count):
            pending = _Rows(box, len(spans))
            yield from ((pending, span) for span in spans)

    def work(item: tuple[_Rows, Box]) -> None:
        pending, span = item
        sums = math.prod(blocks.box_shape(pending.box))
        # NumPy is fast only along the last axis, so the longer side goes there.
        axis = int(math.prod(blocks.box_shape(span)) >= sums or (not across and length >= 64))
        parts = [_tile(view[pending.box + span], sums, axis) for view in views[: job.varying]]
        partials = [
            accumulator.tile_sum([(parts[k], job.operands[k]) for k in term], axis)
            for term in job.terms
        ]
        if span is spans[0]:
            partials += _addend_sums(job, views, pending.box, sums, axis)
        found = pending.add(partials)
        if found is not None:
            emit(pending.box, found)

    if total * length <= _TILE:
        for item in tiles():
            work(item)
    else:
        threads.for_each(work, tiles())


def exact_sum(job: Sum, views: Sequence[Bits], output: Bits) -> None:
    def emit(box: Box, partial: Partial) -> None:
        bits = rounding.round_partial(partial, job.result, job.rounding)
        blocks.within(output, box)[...] = bits.reshape(blocks.box_shape(box))

    if matrix.applies(job, views, output.ndim):
        _accumulate_matrices(job, views, emit)
    else:
        _accumulate_tiles(job, views, output.ndim, emit)


def partial_sums(job: Sum, views: Sequence[Bits], kept: int) -> Partial:
    found: dict[tuple[int, ...], Partial] = {}

    def emit(box: Box, partial: Partial) -> None:
        found[tuple(part.start for part in box)] = partial

    _accumulate_tiles(job, views, kept, emit)
    return concatenated([found[start] for start in sorted(found)])


def extreme(job: Extreme, view: Bits, output: Bits) -> None:
    axes, fmt = tuple(range(output.ndim, view.ndim)), job.result
    if not isinstance(fmt, Format):
        output[...] = view.any(axes) if job.greatest else view.all(axes)
        return
    # As integers, positive floats sort upwards and negative ones downwards.
    signed = view.view(view.dtype.str.replace("u", "i"))
    most_positive, most_negative = np.array(signed.max(axes)), np.array(view.max(axes))
    if job.greatest:
        found = np.where(most_positive >= 0, most_positive.view(fmt.bits), view.min(axes))
    else:
        found = np.where(most_negative >= fmt.sign, most_negative, view.min(axes))
    nan = (most_positive > fmt.infinity) | (most_negative > fmt.sign | fmt.infinity)
    output[...] = np.where(nan, fmt.nan, found)
