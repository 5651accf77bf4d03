"""Moves whole arrays to and from an adapter."""

from __future__ import annotations

from gpufma import blocks
from gpufma.blocks import Selection
from gpufma.formats import Bits, Type
from gpufma.runtime import staging
from gpufma.runtime.context import Context
from gpufma.runtime.copying import copy
from gpufma.runtime.resident import Resident
from gpufma.runtime.staging import Chunk


def _exchange(context: Context, array: Bits, resident: Resident, upward: bool) -> None:
    def chunk(box: blocks.Box) -> Chunk:
        there, staged = (
            Selection.whole(array.shape).part(box),
            Selection.whole(blocks.box_shape(box)),
        )
        own = [(blocks.within(array, box), resident.type)]
        if upward:
            return Chunk(own, [], lambda up, _: copy(context, up[0], staged, resident, there))
        return Chunk([], own, lambda _, down: copy(context, resident, there, down[0], staged))

    if array.size:
        limit = staging.CHUNK_BYTES // array.itemsize
        staging.stream(context, map(chunk, blocks.boxes(array.shape, limit)))


def upload(context: Context, array: Bits, target: Resident) -> None:
    _exchange(context, array, target, upward=True)


def download(context: Context, source: Resident, array: Bits) -> None:
    _exchange(context, array, source, upward=False)


def uploaded(context: Context, array: Bits, element: Type) -> Resident:
    target = context.empty(array.shape, element)
    upload(context, array, target)
    return target
