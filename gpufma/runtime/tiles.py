"""Cuts a reduction into tiles that an adapter can bind, and says where their elements lie."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpufma import blocks
from gpufma.blocks import Box, Selection
from gpufma.formats import Bits, Shape, Type
from gpufma.runtime import staging
from gpufma.runtime.context import Context
from gpufma.runtime.resident import Resident, Strided, View, Window


def _footprint(context: Context, view: View, box: Box) -> float:
    """The share of what may be bound or staged at once."""
    box = box[: len(view.shape)]
    if isinstance(view, Strided):
        span = len(view.selection.part(box).span()) + 512
        return span * view.array.type.itemsize / context.max_binding
    return blocks.unexpanded(blocks.within(view, box)).nbytes / min(
        staging.CHUNK_BYTES, context.max_binding
    )


def _load(context: Context, views: Sequence[View], kept: int, rows: int, length: int) -> float:
    shape = views[0].shape
    box = (*next(blocks.boxes(shape[:kept], rows)), *next(blocks.boxes(shape[kept:], length)))
    return max(_footprint(context, view, box) for view in views)


def _half(count: int) -> int:
    return (count // 2 + 31) & ~31 if count > 64 else max(count // 2, 1)


def whole_rows(context: Context, views: Sequence[View], kept: int, rows: int) -> int:
    """How many whole rows a tile can have, from `rows` down; 0 if not even one fits."""
    length = math.prod(views[0].shape[kept:])
    rows = min(rows, math.prod(views[0].shape[:kept]))
    while rows and _load(context, views, kept, rows, length) > 1:
        rows = _half(rows) if rows > 1 else 0
    return rows


def tile_size(
    context: Context, views: Sequence[View], kept: int, rows: int, length: int
) -> tuple[int, int]:
    """The most rows and terms of a tile, from `rows` and `length` down."""
    shape = views[0].shape
    rows, length = min(rows, math.prod(shape[:kept])), min(length, math.prod(shape[kept:]))
    while _load(context, views, kept, rows, length) > 1:
        options = {(_half(rows), length), (rows, _half(length))} - {(rows, length)}
        rows, length = min(options, key=lambda size: (_load(context, views, kept, *size), -size[1]))
    return rows, length


class Tile(NamedTuple):
    """Rows of `length` terms. Each operand has a window, and a selection in it."""

    windows: list[Window]
    selections: list[Selection]
    length: int
    foreign: bool

    @property
    def rows(self) -> Shape:
        return self.selections[0].shape[:-1]

    def in_packets(self, lanes: int, operands: int) -> bool:
        """Whether the first `operands` can be read in aligned packets of `lanes` terms."""
        return not self.foreign and all(
            strides[-1] == 1 and not any(n % lanes for n in (offset, *strides[:-1]))
            for offset, _, strides in self.selections[:operands]
        )

    def geometry(self) -> list[int]:
        words = list(self.rows)
        for selection in self.selections:
            words += [selection.offset, *selection.strides]
        return [word & 0xFFFFFFFF for word in words]


def _tile(parts: Sequence[Strided], kept: int) -> Tile:
    """A part has one reduced axis, or none if it is an addend."""
    shape = parts[0].shape
    rows, strides = blocks.merge_axes(
        shape[:kept], [part.selection.strides[:kept] for part in parts]
    )
    windows, selections = [], []
    for (array, selection), own in zip(parts, strides):
        span = selection.span()
        start = span.start & ~255
        windows.append(array.window(start, span.stop - start))
        step = selection.strides[kept] if len(selection.shape) > kept else 0
        selections.append(Selection(selection.offset - start, (*rows, shape[kept]), (*own, step)))
    return Tile(windows, selections, shape[kept], any(part.array.buffer.foreign for part in parts))


def chunk(
    views: Sequence[View],
    types: Sequence[Type],
    box: Box,
    kept: int,
    launch: Callable[[Tile], None],
) -> staging.Chunk:
    """What `staging.stream` needs to launch one tile. NumPy's parts go up in their own order."""
    parts: list[Strided | None] = []
    sources: list[tuple[Bits, Type]] = []
    staged: list[Selection] = []
    for view, element in zip(views, types):
        own = box[: len(view.shape)]
        if isinstance(view, Strided):
            parts.append(Strided(view.array, view.selection.part(own)))
            continue
        part = blocks.within(view, own)
        if part.ndim > kept:
            part = part.reshape(*part.shape[:kept], -1)
        compact = blocks.unexpanded(part)
        order = blocks.memory_order(compact)
        sources.append((compact.transpose(order), element))
        selection = Selection.whole(sources[-1][0].shape).transposed(np.argsort(order).tolist())
        staged.append(selection._replace(shape=part.shape))
        parts.append(None)

    def with_sources(arrays: list[Resident], _: list[Resident]) -> None:
        uploaded = map(Strided, arrays, staged)
        launch(_tile([part or next(uploaded) for part in parts], kept))

    return staging.Chunk(sources, [], with_sources)
