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
    extreme_shader,
    grid_of,
    sum_shader,
)
from gpufma.formats import INDEX, Bits, Type
from gpufma.program.reduction import Extreme, Partial, Sum
from gpufma.runtime import tiles, transfer
from gpufma.runtime.context import Context
from gpufma.runtime.copying import copy
from gpufma.runtime.resident import Resident, Strided, View, Window

_SEGMENT = 512  # terms
_WEAVE = 8
_SHORT_ROW, _SHORT_ROWS_EACH = 16, 16
_TOTALS_BYTES = 1 << 25
_WORK_PER_TERM = 400
_PIECES = range(64, 257, 16)  # lengths that are whole packets in every format

# A window of the results, and the first one's place in it.
Target = tuple[Window, int]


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


class Summation:
    def __init__(
        self, context: Context, job: Sum, views: Sequence[View], kept: int, int64: bool
    ) -> None:
        views = [_with_one_reduced_axis(context, view, kept) for view in views]
        self._context, self._job, self._views, self._kept, self._int64 = (
            context,
            job,
            views,
            kept,
            int64,
        )
        self._rows, self._reduced = views[0].shape[:kept], views[0].shape[kept:]
        self._row_words = grid_of(job).digits + 1

    def _launch(self, tile: tiles.Tile, stage: str, target: Target, addends: bool = True) -> None:
        job, rows = self._job, math.prod(tile.rows)
        varying = tile.selections[: job.varying]
        in_line = all(s.strides[-1] == 1 for s in varying)
        lanes = 4 if len(job.terms) == 1 else 1
        packed = lanes > 1 and tile.in_packets(lanes, job.varying)
        lanes = lanes if packed else min(lanes, tile.length)
        weave, share, tasks = 1, 0, rows
        if stage == "segment":
            weave, share = _WEAVE if in_line else 1, _SEGMENT // lanes
            tasks = rows * weave * -(-tile.length // (_SEGMENT * weave))
        invocations = -(-tasks // _SHORT_ROWS_EACH) if tile.length <= _SHORT_ROW else tasks
        shader = sum_shader(job, stage, len(tile.rows), lanes, packed, self._int64 and packed)
        parameters = [
            invocations,
            tasks,
            rows,
            tile.length,
            weave,
            share,
            addends,
            target[1],
            *tile.geometry(),
        ]
        work = rows * tile.length * _WORK_PER_TERM
        self._context.dispatch(
            self._context.pipeline(shader),
            parameters,
            [*tile.windows, target[0]],
            invocations,
            work,
        )

    def _chunk(self, box: Box, launch: Callable[[tiles.Tile], None]) -> transfer.Chunk:
        return tiles.chunk(self._views, self._job.operands, box, self._kept, launch)

    def _in_segments(self, box: Box, length: int, target: Target) -> Resident:
        """Round a box of rows into `target`, and return their carried totals."""
        context, rows = self._context, math.prod(blocks.box_shape(box))
        totals = context.empty((rows, self._row_words), INDEX)
        window = totals.window(0, totals.size)
        context.clear(totals)
        spans = list(blocks.boxes(self._reduced, length))
        settle = context.pipeline(sum_shader(self._job, "settle"))
        between_settles = max(MAX_SEGMENTS // (length // _SEGMENT + _WEAVE), 1)

        def launch(k: int, tile: tiles.Tile) -> None:
            self._launch(tile, "segment", (window, 0), addends=k == 0)
            if k + 1 == len(spans) or (k + 1) % between_settles == 0:
                context.dispatch(
                    settle, [rows, target[1]], [window, target[0]], rows, 40 * totals.size
                )

        transfer.stream(
            context,
            (self._chunk((*box, *span), partial(launch, k)) for k, span in enumerate(spans)),
        )
        return totals

    def _segment_tile(self) -> tuple[int, int]:
        context = self._context
        rows = _max_rows(context, 4 * self._row_words)
        rows, length = tiles.tile_size(
            context, self._views, self._kept, rows, MAX_SEGMENTS * _SEGMENT
        )
        length = min(length, (context.max_invocations - _WEAVE) * _SEGMENT)
        return max(min(rows, context.max_invocations // (length // _SEGMENT + _WEAVE)), 1), length

    def round_into(self, output: Resident | Bits) -> None:
        context, total = self._context, math.prod(self._reduced)
        rows = 0
        if total <= MAX_TERMS_PER_INVOCATION:
            rows = tiles.whole_rows(context, self._views, self._kept, _max_rows(context, 8))
        # A row goes to one invocation if it is short, or if there are rows enough to fill a GPU.
        whole = rows > 0 and (total <= _SEGMENT or rows >= 2 * total)
        if not whole:
            rows, length = self._segment_tile()
        for box in blocks.boxes(self._rows, rows):
            with _target(context, output, self._job.result, box) as target:
                if whole:
                    launch = partial(self._launch, stage="whole", target=target)
                    transfer.stream(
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


def _fold(context: Context, job: Extreme, view: View, output: Resident | Bits, int64: bool) -> None:
    """Reduce the last axis, which is short."""
    kept, length = len(output.shape), view.shape[-1]
    rows = tiles.whole_rows(context, [view], kept, _max_rows(context, 8))
    if not rows:  # the elements of one row lie too far apart
        assert isinstance(view, Strided)
        _fold(context, job, _gathered(context, view), output, int64)
        return

    def launch(target: Target, tile: tiles.Tile) -> None:
        count = math.prod(tile.rows)
        parameters = [count, count, count, length, 1, 0, 0, target[1], *tile.geometry()]
        lanes = max(16 // job.result.itemsize, 4)
        lanes = lanes if tile.in_packets(lanes, 1) else 1
        pipeline = context.pipeline(extreme_shader(job, len(tile.rows), lanes, int64))
        context.dispatch(
            pipeline, parameters, [*tile.windows, target[0]], count, 40 * count * length
        )

    for box in blocks.boxes(output.shape, rows):
        with _target(context, output, job.result, box) as target:
            transfer.stream(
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
    context: Context, job: Extreme, view: View, output: Resident | Bits, int64: bool
) -> None:
    kept = len(output.shape)
    view = _with_one_reduced_axis(context, view, kept)
    while len(view.shape) > kept + 1 or view.shape[-1] >= 2 * _PIECES[0]:
        if view.shape[-1] >= 2 * _PIECES[0]:
            view = _in_pieces(view)
        shape = view.shape[:-1]
        if isinstance(view, Strided):
            folded = context.empty(shape, job.result)
            _fold(context, job, view, folded, int64)
            view = Strided(folded, Selection.whole(shape))
        else:
            unfolded, view = view, np.empty(shape, job.result.bits)
            _fold(context, job, unfolded, view, int64)
    _fold(context, job, view, output, int64)
