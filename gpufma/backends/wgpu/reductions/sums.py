"""Runs exact sums on an adapter: short rows whole, and long ones in segments."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from gpufma.backends.memory import Resident, View, within
from gpufma.backends.wgpu.codegen.sum_shader import (
    MAX_SEGMENTS,
    MAX_TERMS_PER_INVOCATION,
    Stage,
    SumForm,
    grid_of,
)
from gpufma.backends.wgpu.compiler import Compiler
from gpufma.backends.wgpu.runtime import staging, tiles
from gpufma.backends.wgpu.runtime.compiled_sum import (
    SEGMENT,
    WEAVE,
    CompiledSum,
    cost_of,
    totals_of,
)
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.mapping import copied
from gpufma.backends.wgpu.runtime.tiles import Target, Tile
from gpufma.core import blocks
from gpufma.core.blocks import Box
from gpufma.ir.jobs import Sum
from gpufma.ir.partials import Partial


def _whole_rows(context: Context, job: Sum, views: Sequence[View], kept: int) -> int:
    """How many rows a tile has if each goes to one invocation; 0 if segments are better."""
    length = math.prod(views[0].shape[kept:])
    if length > MAX_TERMS_PER_INVOCATION:
        return 0
    rows = tiles.whole_rows(context, views, kept, cost_of(job))
    # A row must be short, or there must be rows enough to fill a GPU.
    return rows if length <= SEGMENT or rows >= 2 * length else 0


def _segment_tile(context: Context, job: Sum, views: Sequence[View], kept: int) -> tuple[int, int]:
    """The rows and the length of a tile whose segments fit one dispatch."""
    rows = tiles.max_rows(context, 4 * (grid_of(job).digits + 1))
    segments = min(context.max_invocations, context.max_work // cost_of(job).of_row(SEGMENT))
    length = min(MAX_SEGMENTS, segments - WEAVE) * SEGMENT
    rows, length = tiles.tile_size(context, views, kept, rows, length)
    return max(min(rows, segments // (length // SEGMENT + WEAVE)), 1), length


class Summation:
    """The tiles of a sum, for all operands of one layout. It keeps none of their data."""

    def __init__(
        self, context: Context, compiler: Compiler, job: Sum, views: Sequence[View], kept: int
    ) -> None:
        self._context, self._compiler, self._job, self._kept = context, compiler, job.plain(), kept
        self._gather = partial(copied, context, compiler.kernel)
        views = tiles.merged(views, kept)
        self._rows, self._reduced = views[0].shape[:kept], views[0].shape[kept:]
        self._whole_rows = _whole_rows(context, job, views, kept)
        self._segment_rows, self._segment_length = _segment_tile(context, job, views, kept)

    def _compiled(self, tile: Tile, stage: Stage) -> CompiledSum:
        job = self._job
        lanes = 4 if len(job.terms) == 1 else 1
        packed = lanes > 1 and tile.in_packets(lanes, job.varying)
        lanes = lanes if packed else min(lanes, tile.length)
        return self._compiler.sum(SumForm(job, stage, len(tile.rows), lanes, packed))

    def _chunk(
        self, views: Sequence[View], box: Box, launch: Callable[[Tile], None]
    ) -> staging.Chunk:
        return tiles.chunk(views, self._job.operands, box, self._kept, self._gather, launch)

    def _whole(self, views: Sequence[View], box: Box, target: Target) -> None:
        """Round a box of rows into `target`."""

        def launch(tile: Tile) -> None:
            self._compiled(tile, "whole").launch(tile, target)

        span = (slice(0, length) for length in self._reduced)
        staging.stream(self._context, [self._chunk(views, (*box, *span), launch)])

    def _in_segments(self, views: Sequence[View], box: Box, target: Target) -> Resident:
        """Round a box of rows into `target`, and return their carried totals."""
        totals = totals_of(self._context, self._job, math.prod(blocks.box_shape(box)))
        spans = list(blocks.boxes(self._reduced, self._segment_length))
        between_settles = max(MAX_SEGMENTS // (self._segment_length // SEGMENT + WEAVE), 1)

        def launch(k: int, tile: Tile) -> None:
            compiled = self._compiled(tile, "segment")
            compiled.launch(tile, Target(totals.window()), addends=k == 0)
            if k + 1 == len(spans) or (k + 1) % between_settles == 0:
                compiled.settle(totals, target)

        chunks = (self._chunk(views, box + s, partial(launch, k)) for k, s in enumerate(spans))
        staging.stream(self._context, chunks)
        return totals

    def run(self, operands: Sequence[View], results: Sequence[View]) -> None:
        views = tiles.merged(operands, self._kept)
        add_up = self._whole if self._whole_rows else self._in_segments
        for box in blocks.boxes(self._rows, self._whole_rows or self._segment_rows):
            with tiles.target(self._context, within(results[0], box), self._job.result) as target:
                add_up(views, box, target)

    def partials(self, operands: Sequence[View]) -> Iterator[Partial]:
        """The exact sums, in order."""
        views, base = tiles.merged(operands, self._kept), grid_of(self._job).unit // 32
        for box in blocks.boxes(self._rows, self._segment_rows):
            unused = self._context.empty(blocks.box_shape(box), self._job.result)
            totals = self._in_segments(views, box, Target(unused.window()))
            words = np.empty(totals.shape, np.uint32)
            staging.get(self._context, totals, words)
            slots = words.view(np.int32).T.astype(np.int64)
            digits, flags = slots[:-1:2] + (slots[1::2] << 16), slots[-1].astype(np.uint8)
            yield Partial(base, digits, flags).trimmed()
