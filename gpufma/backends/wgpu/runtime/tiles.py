"""Cuts a reduction into tiles that an adapter can bind, and says where their elements lie.

Operands have the `kept` axes of the result, and then the reduced ones; an addend has none of those.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gpufma.backends.memory import ALIGNMENT, Resident, View, Window, within
from gpufma.backends.wgpu.codegen.records import words
from gpufma.backends.wgpu.codegen.rows import geometry
from gpufma.backends.wgpu.runtime import budget, staging
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Box, Shape
from gpufma.core.types import Type

_TARGET_BYTES = 1 << 25  # the most that the results or totals of one tile take


class Cost(NamedTuple):
    """Rough instruction counts: for each element, and for a row besides its elements."""

    per_element: int
    per_row: int

    def of_row(self, length: int) -> int:
        return length * self.per_element + self.per_row


class Target(NamedTuple):
    """A window of the results, and the first one's place in it."""

    window: Window
    offset: int = 0


@contextmanager
def target(context: Context, output: View, element: Type) -> Iterator[Target]:
    """Where a shader writes `output`, which is contiguous if it lies on the adapter."""
    if isinstance(output, Resident):
        yield Target(*output.spanned())
    else:
        results = context.empty(output.shape, element)
        yield Target(results.window())
        staging.get(context, results, output)


def _with_one_reduced_axis(view: Resident, kept: int) -> Resident | None:
    """None if the reduced axes cannot be merged. No product has several, so their order is free."""
    if view.ndim <= kept + 1:
        return view
    lengths, (steps,) = blocks.merge_axes(view.shape[kept:], [view.strides[kept:]])
    if len(lengths) > 1:
        return None
    shape = (*view.shape[:kept], *(lengths or (1,)))
    return view.view(view.offset, shape, (*view.strides[:kept], *(steps or (0,))))


def merged(views: Sequence[View], kept: int) -> Sequence[View]:
    """The views with one reduced axis, if all allow it; if not, tiles gather their parts."""
    flat = [x for v in views if isinstance(v, Resident) and (x := _with_one_reduced_axis(v, kept))]
    return flat if len(flat) == len(views) else views


def _footprint(context: Context, view: View, box: Box, kept: int) -> float:
    """The share of what may be bound, gathered or staged at once."""
    part = within(view, box[: view.ndim])
    if not isinstance(part, Resident):
        part = blocks.unexpanded(part)
    elif view.ndim <= kept + 1:
        return (len(part.span()) + ALIGNMENT) * part.itemsize / context.max_binding
    return part.nbytes / min(staging.CHUNK_BYTES, context.max_binding)


def _load(context: Context, views: Sequence[View], kept: int, rows: int, length: int) -> float:
    shape = views[0].shape
    box = (*next(blocks.boxes(shape[:kept], rows)), *next(blocks.boxes(shape[kept:], length)))
    return max(_footprint(context, view, box, kept) for view in views)


def _half(count: int) -> int:
    """A large count stays a multiple of 32, so that tiles start at whole packets."""
    return (count // 2 + 31) & ~31 if count > 64 else max(count // 2, 1)


def max_rows(context: Context, bytes_each: int) -> int:
    """How many rows one dispatch can write."""
    room = min(context.max_binding // 2, _TARGET_BYTES)
    return max(min(context.max_invocations, room // bytes_each), 1)


def whole_rows(context: Context, views: Sequence[View], kept: int, cost: Cost) -> int:
    """How many rows a tile can have if each goes to one invocation; 0 if not even one fits."""
    rows, length = math.prod(views[0].shape[:kept]), math.prod(views[0].shape[kept:])
    work = cost.of_row(length)
    if work > budget.INVOCATION:
        return 0
    rows = min(rows, max_rows(context, 8), context.max_work // work)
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
    """Rows of terms: operands of one shape, whose last axis is the reduced one."""

    parts: list[Resident]

    @property
    def rows(self) -> Shape:
        return self.parts[0].shape[:-1]

    @property
    def length(self) -> int:
        return self.parts[0].shape[-1]

    def in_packets(self, lanes: int, operands: int) -> bool:
        """Whether the first `operands` can be read in aligned packets of `lanes` terms."""
        return all(
            not x.buffer.foreign
            and x.strides[-1] == 1
            and not any(n % lanes for n in (x.offset, *x.strides[:-1]))
            for x in self.parts[:operands]
        )

    def bound(self, params: tuple[int, ...], target: Target) -> tuple[list[int], list[Window]]:
        """A dispatch's uniforms, which start with the record `params`, and its windows."""
        windows, places = [], []
        for part in self.parts:
            window, offset = part.spanned()
            windows.append(window)
            places.append((offset, part.strides))
        return [*words(params), *geometry(self.rows, places).values()], [*windows, target.window]


def _tile(parts: Sequence[Resident], kept: int) -> Tile:
    """A part has one reduced axis, or none if it is an addend."""
    shape = parts[0].shape
    rows, strides = blocks.merge_axes(shape[:kept], [part.strides[:kept] for part in parts])
    return Tile(
        [
            part.view(part.offset, (*rows, shape[kept]), (*own, *(part.strides[kept:] or (0,))))
            for part, own in zip(parts, strides)
        ]
    )


def chunk(
    views: Sequence[View],
    types: Sequence[Type],
    box: Box,
    kept: int,
    gather: Callable[[Resident], Resident],
    launch: Callable[[Tile], None],
) -> staging.Chunk:
    """What `staging.stream` needs to launch one tile. NumPy's parts go up in their own order."""
    parts = [within(view, box[: view.ndim]) for view in views]
    sources: list[tuple[Bits, Type]] = []
    orders: dict[int, list[int]] = {}
    for k, (part, element) in enumerate(zip(parts, types)):
        if not isinstance(part, Resident):
            if part.ndim > kept:
                parts[k] = part = part.reshape(*part.shape[:kept], -1)
            compact = blocks.unexpanded(part)
            orders[k] = blocks.memory_order(compact.strides)
            sources.append((compact.transpose(orders[k]), element))

    def flat(part: Resident) -> Resident:
        return _with_one_reduced_axis(part, kept) or flat(gather(part))

    def with_sources(arrays: list[Resident], _: list[Resident]) -> None:
        for (k, order), array in zip(orders.items(), arrays):
            parts[k] = array.transpose(np.argsort(order).tolist()).broadcast_to(parts[k].shape)
        launch(_tile([flat(part) for part in parts if isinstance(part, Resident)], kept))

    return staging.Chunk(sources, [], with_sources)
