"""Runs reductions on an adapter. Operands have the kept axes, then the reduced ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from gpufma import blocks
from gpufma.blocks import Box, Selection
from gpufma.codegen.reduction import (
    MAX_SEGMENTS,
    MAX_TERMS_PER_INVOCATION,
    ExtremeForm,
    SumForm,
    grid_of,
)
from gpufma.formats import Bits, Type
from gpufma.program.reduction import Extreme, Partial, Sum
from gpufma.runtime import budget, staging, tiles, transfer
from gpufma.runtime.context import Context
from gpufma.runtime.copying import copy
from gpufma.runtime.reducers import (
    SEGMENT,
    WEAVE,
    CompiledExtreme,
    CompiledSum,
    Target,
    instructions_per_row,
    instructions_per_term,
    totals_of,
)
from gpufma.runtime.resident import Resident, Strided, View

_TOTALS_BYTES = 1 << 25
_PIECES = range(64, 257, 16)  # lengths that are whole packets in every format

SumCompiler = Callable[[SumForm], CompiledSum]
ExtremeCompiler = Callable[[ExtremeForm], CompiledExtreme]


@contextmanager
def _target(context: Context, output: Resident | Bits, element: Type, box: Box) -> Iterator[Target]:
    shape = blocks.box_shape(box)
    if isinstance(output, Resident):
        first = Selection.whole(output.shape).part(box).offset
        yield output.window(first & ~255, (first & 255) + math.prod(shape)), first & 255
    else:
        results = context.empty(shape, element)
        yield results.window(0, results.size), 0
        transfer.download(context, results, blocks.within(output, box))


def _max_rows(context: Context, bytes_each: int) -> int:
    return max(
        min(context.max_invocations, min(context.max_binding // 2, _TOTALS_BYTES) // bytes_each), 1
    )


def _row_work(job: Sum | Extreme, length: int) -> int:
    return length * instructions_per_term(job) + instructions_per_row(job)


def _whole_rows(context: Context, job: Sum | Extreme, views: Sequence[View], kept: int) -> int:
    """How many rows of an invocation each a tile can have; 0 if not even one fits."""
    work = _row_work(job, math.prod(views[0].shape[kept:]))
    if work > budget.INVOCATION:
        return 0
    most = min(_max_rows(context, 8), context.max_work // work)
    return tiles.whole_rows(context, views, kept, most)


class Summation:
    def __init__(
        self, context: Context, compiler: SumCompiler, job: Sum, views: Sequence[View], kept: int
    ) -> None:
        self._context, self._compiler, self._job, self._kept = context, compiler, job, kept
        self._views = [_with_one_reduced_axis(context, view, kept) for view in views]
        self._rows, self._reduced = self._views[0].shape[:kept], self._views[0].shape[kept:]

    def _compiled(self, tile: tiles.Tile, stage: str) -> CompiledSum:
        job = self._job
        lanes = 4 if len(job.terms) == 1 else 1
        packed = lanes > 1 and tile.in_packets(lanes, job.varying)
        lanes = lanes if packed else min(lanes, tile.length)
        return self._compiler(SumForm(job, stage, len(tile.rows), lanes, packed))

    def _round_whole(self, target: Target, tile: tiles.Tile) -> None:
        self._compiled(tile, "whole").launch(tile, target)

    def _chunk(self, box: Box, launch: Callable[[tiles.Tile], None]) -> staging.Chunk:
        return tiles.chunk(self._views, self._job.operands, box, self._kept, launch)

    def _in_segments(self, box: Box, length: int, target: Target) -> Resident:
        """Round a box of rows into `target`, and return their carried totals."""
        context = self._context
        totals = totals_of(context, self._job, math.prod(blocks.box_shape(box)))
        spans = list(blocks.boxes(self._reduced, length))
        between_settles = max(MAX_SEGMENTS // (length // SEGMENT + WEAVE), 1)

        def launch(k: int, tile: tiles.Tile) -> None:
            compiled = self._compiled(tile, "segment")
            compiled.launch(tile, (totals.window(0, totals.size), 0), addends=k == 0)
            if k + 1 == len(spans) or (k + 1) % between_settles == 0:
                compiled.settle(totals, target)

        staging.stream(
            context,
            (self._chunk((*box, *span), partial(launch, k)) for k, span in enumerate(spans)),
        )
        return totals

    def _segment_tile(self) -> tuple[int, int]:
        context, job = self._context, self._job
        rows = _max_rows(context, 4 * (grid_of(job).digits + 1))
        segments = min(context.max_invocations, context.max_work // _row_work(job, SEGMENT))
        length = min(MAX_SEGMENTS, segments - WEAVE) * SEGMENT
        rows, length = tiles.tile_size(context, self._views, self._kept, rows, length)
        return max(min(rows, segments // (length // SEGMENT + WEAVE)), 1), length

    def round_into(self, output: Resident | Bits) -> None:
        context, total = self._context, math.prod(self._reduced)
        rows = 0
        if total <= MAX_TERMS_PER_INVOCATION:
            rows = _whole_rows(context, self._job, self._views, self._kept)
        # A row goes to one invocation if it is short, or if there are rows enough to fill a GPU.
        whole = rows > 0 and (total <= SEGMENT or rows >= 2 * total)
        if not whole:
            rows, length = self._segment_tile()
        for box in blocks.boxes(self._rows, rows):
            with _target(context, output, self._job.result, box) as target:
                if whole:
                    launch = partial(self._round_whole, target)
                    staging.stream(
                        context,
                        [self._chunk((*box, *next(blocks.boxes(self._reduced, total))), launch)],
                    )
                else:
                    self._in_segments(box, length, target)

    def partials(self) -> Iterator[Partial]:
        """The exact sums, in order."""
        context, grid = self._context, grid_of(self._job)
        rows, length = self._segment_tile()
        for box in blocks.boxes(self._rows, rows):
            unused = context.empty(blocks.box_shape(box), self._job.result)
            totals = self._in_segments(box, length, (unused.window(0, unused.size), 0))
            words = np.empty(totals.shape, np.uint32)
            transfer.download(context, totals, words)
            halves = words.view(np.int32).T.astype(np.int64)
            yield Partial(
                grid.unit // 32, halves[:-1:2] + (halves[1::2] << 16), halves[-1].astype(np.uint8)
            ).trimmed()


def _gathered(context: Context, view: Strided) -> Strided:
    whole = Strided(context.empty(view.shape, view.array.type), Selection.whole(view.shape))
    copy(context, *view, *whole)
    return whole


def _with_one_reduced_axis(context: Context, view: View, kept: int) -> View:
    """Only a single operand is ever reduced over several axes, so their order is free."""
    if not isinstance(view, Strided) or len(view.shape) <= kept + 1:
        return view
    offset, shape, strides = view.selection
    lengths, (steps,) = blocks.merge_axes(shape[kept:], [strides[kept:]])
    if len(lengths) > 1:
        return _with_one_reduced_axis(context, _gathered(context, view), kept)
    merged = Selection(
        offset, (*shape[:kept], *(lengths or (1,))), (*strides[:kept], *(steps or (1,)))
    )
    return Strided(view.array, merged)


def _fold(
    context: Context, compiler: ExtremeCompiler, job: Extreme, view: View, output: Resident | Bits
) -> None:
    """Reduce the last axis, which is short."""
    kept, length = len(output.shape), view.shape[-1]
    rows = _whole_rows(context, job, [view], kept)
    if not rows:  # the elements of one row lie too far apart
        assert isinstance(view, Strided)
        _fold(context, compiler, job, _gathered(context, view), output)
        return

    def launch(target: Target, tile: tiles.Tile) -> None:
        lanes = max(16 // job.result.itemsize, 4)
        lanes = lanes if tile.in_packets(lanes, 1) else 1
        compiler(ExtremeForm(job, len(tile.rows), lanes)).launch(tile, target)

    for box in blocks.boxes(output.shape, rows):
        with _target(context, output, job.result, box) as target:
            staging.stream(
                context,
                [
                    tiles.chunk(
                        [view],
                        [job.result],
                        (*box, slice(0, length)),
                        kept,
                        partial(launch, target),
                    )
                ],
            )


def _in_pieces(view: View) -> View:
    """The last axis as pieces that cover it. They may overlap, which changes no extreme."""
    *rows, length = view.shape
    # Each piece is longer by the remainder.
    fold = min(_PIECES, key=lambda n: length % n / n if 2 * n <= length else 1)
    pieces = length // fold
    shape = (*rows, pieces, length - (pieces - 1) * fold)
    *outer, step = view.selection.strides if isinstance(view, Strided) else view.strides
    strides = (*outer, fold * step, step)
    if isinstance(view, Strided):
        return Strided(view.array, Selection(view.selection.offset, shape, strides))
    return np.lib.stride_tricks.as_strided(view, shape, strides)


def extreme(
    context: Context, compiler: ExtremeCompiler, job: Extreme, view: View, output: Resident | Bits
) -> None:
    kept = len(output.shape)
    view = _with_one_reduced_axis(context, view, kept)
    while len(view.shape) > kept + 1 or view.shape[-1] >= 2 * _PIECES[0]:
        if view.shape[-1] >= 2 * _PIECES[0]:
            view = _in_pieces(view)
        shape = view.shape[:-1]
        if isinstance(view, Strided):
            folded = context.empty(shape, job.result)
            _fold(context, compiler, job, view, folded)
            view = Strided(folded, Selection.whole(shape))
        else:
            unfolded, view = view, np.empty(shape, job.result.bits)
            _fold(context, compiler, job, unfolded, view)
    _fold(context, compiler, job, view, output)
