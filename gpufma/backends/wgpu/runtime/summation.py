"""Runs reductions on an adapter. Operands have the kept axes, then the reduced ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol

import numpy as np

from gpufma.backends.memory import Resident, View, arranged, within
from gpufma.backends.wgpu.codegen.layout import Layout
from gpufma.backends.wgpu.codegen.reducer_shaders import (
    MAX_SEGMENTS,
    MAX_TERMS_PER_INVOCATION,
    ExtremeForm,
    SumForm,
    grid_of,
)
from gpufma.backends.wgpu.runtime import budget, staging, tiles
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.kernels import CompiledKernel
from gpufma.backends.wgpu.runtime.mapping import copied
from gpufma.backends.wgpu.runtime.reducers import (
    SEGMENT,
    WEAVE,
    CompiledExtreme,
    CompiledSum,
    Target,
    instructions_per_row,
    instructions_per_term,
    totals_of,
)
from gpufma.core import blocks
from gpufma.core.blocks import Box
from gpufma.core.types import Bits, Shape, Type
from gpufma.ir.jobs import Extreme, Partial, Sum
from gpufma.ir.program import Program

_TOTALS_BYTES = 1 << 25
_PIECES = range(64, 257, 16)  # lengths that are whole packets in every format


class Compilers(Protocol):
    """Each gives a checked shader."""

    def kernel(self, program: Program, layout: Layout, sliced: bool, /) -> CompiledKernel: ...
    def sum(self, form: SumForm, /) -> CompiledSum: ...
    def extreme(self, form: ExtremeForm, /) -> CompiledExtreme: ...


@contextmanager
def _target(context: Context, output: View, element: Type) -> Iterator[Target]:
    """An `output` on the adapter is contiguous."""
    if isinstance(output, Resident):
        yield output.spanned()
    else:
        results = context.empty(output.shape, element)
        yield results.window(), 0
        staging.get(context, results, output)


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


def _merged(views: Sequence[View], kept: int) -> Sequence[View]:
    """With one reduced axis if all allow it; else tiles gather their parts."""
    merged = [
        x
        for view in views
        if isinstance(view, Resident) and (x := tiles.with_one_reduced_axis(view, kept))
    ]
    return merged if len(merged) == len(views) else views


class Summation:
    def __init__(
        self, context: Context, compiler: Compilers, job: Sum, views: Sequence[View], kept: int
    ) -> None:
        self._context, self._compiler, self._job, self._kept = context, compiler, job, kept
        self._views = _merged(views, kept)
        self._rows, self._reduced = self._views[0].shape[:kept], self._views[0].shape[kept:]

    def _compiled(self, tile: tiles.Tile, stage: str) -> CompiledSum:
        job = self._job
        lanes = 4 if len(job.terms) == 1 else 1
        packed = lanes > 1 and tile.in_packets(lanes, job.varying)
        lanes = lanes if packed else min(lanes, tile.length)
        return self._compiler.sum(SumForm(job, stage, len(tile.rows), lanes, packed))

    def _round_whole(self, target: Target, tile: tiles.Tile) -> None:
        self._compiled(tile, "whole").launch(tile, target)

    def _chunk(self, box: Box, launch: Callable[[tiles.Tile], None]) -> staging.Chunk:
        gather = partial(copied, self._context, self._compiler.kernel)
        return tiles.chunk(self._views, self._job.operands, box, self._kept, gather, launch)

    def _in_segments(self, box: Box, length: int, target: Target) -> Resident:
        """Round a box of rows into `target`, and return their carried totals."""
        context = self._context
        totals = totals_of(context, self._job, math.prod(blocks.box_shape(box)))
        spans = list(blocks.boxes(self._reduced, length))
        between_settles = max(MAX_SEGMENTS // (length // SEGMENT + WEAVE), 1)

        def launch(k: int, tile: tiles.Tile) -> None:
            compiled = self._compiled(tile, "segment")
            compiled.launch(tile, (totals.window(), 0), addends=k == 0)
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
            with _target(context, within(output, box), self._job.result) as target:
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
            totals = self._in_segments(box, length, (unused.window(), 0))
            words = np.empty(totals.shape, np.uint32)
            staging.get(context, totals, words)
            halves = words.view(np.int32).T.astype(np.int64)
            yield Partial(
                grid.unit // 32, halves[:-1:2] + (halves[1::2] << 16), halves[-1].astype(np.uint8)
            ).trimmed()


def _fold(context: Context, compiler: Compilers, job: Extreme, view: View, output: View) -> None:
    """Reduce the last axis, which is short."""
    kept, gather = output.ndim, partial(copied, context, compiler.kernel)
    rows = _whole_rows(context, job, [view], kept)
    if not rows:  # the elements of one row lie too far apart
        assert isinstance(view, Resident)
        _fold(context, compiler, job, gather(view), output)
        return

    def launch(target: Target, tile: tiles.Tile) -> None:
        lanes = max(16 // job.operand.itemsize, 4)
        lanes = lanes if tile.in_packets(lanes, 1) else 1
        compiler.extreme(ExtremeForm(job, len(tile.rows), lanes)).launch(tile, target)

    for box in blocks.boxes(output.shape, rows):
        with _target(context, within(output, box), job.result) as target:
            whole = (*box, slice(0, view.shape[-1]))
            chunk = tiles.chunk([view], [job.operand], whole, kept, gather, partial(launch, target))
            staging.stream(context, [chunk])


def _in_pieces(view: Bits) -> Bits:
    """The last axis as pieces that cover it. They may overlap, which changes no extreme."""
    *rows, length = view.shape
    # Each piece is longer by the remainder.
    fold = min(_PIECES, key=lambda n: length % n / n if 2 * n <= length else 1)
    pieces = length // fold
    *outer, step = view.strides
    shape = (*rows, pieces, length - (pieces - 1) * fold)
    return np.lib.stride_tricks.as_strided(view, shape, (*outer, fold * step, step))


def _like(context: Context, view: View, shape: Shape, element: Type) -> View:
    return (
        context.empty(shape, element)
        if isinstance(view, Resident)
        else np.empty(shape, element.bits)
    )


def _by_folds(
    context: Context, compiler: Compilers, job: Extreme, view: View, output: View
) -> None:
    while view.ndim > output.ndim + 1 or view.shape[-1] >= 2 * _PIECES[0]:
        if view.shape[-1] >= 2 * _PIECES[0]:
            view = arranged(view, _in_pieces)
        folded = _like(context, view, view.shape[:-1], job.result)
        _fold(context, compiler, job, view, folded)
        (view,), job = _merged([folded], output.ndim), job.of_results()
    _fold(context, compiler, job, view, output)


def extreme(context: Context, compiler: Compilers, job: Extreme, view: View, output: View) -> None:
    """In parts, so that what is folded or gathered on the way takes little memory."""
    kept, limit = output.ndim, 4 * staging.CHUNK_BYTES // view.itemsize
    (view,) = _merged([view], kept)
    spans = list(blocks.boxes(view.shape[kept:], limit))
    for box in blocks.boxes(output.shape, max(limit // math.prod(view.shape[kept:]), 1)):
        results = within(output, box)
        if len(spans) == 1:
            _by_folds(context, compiler, job, within(view, box + spans[0]), results)
            continue
        partials = _like(context, view, (*results.shape, len(spans)), job.result)
        for k, span in enumerate(spans):
            own = arranged(partials, operator.itemgetter((..., k)))
            _by_folds(context, compiler, job, within(view, box + span), own)
        _by_folds(context, compiler, job.of_results(), partials, results)
