"""Streams NumPy data through mapped buffers, filling one while the adapter works on another."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import wgpu

from gpufma import blocks
from gpufma.blocks import Selection
from gpufma.formats import Bits, Type
from gpufma.runtime.context import Context
from gpufma.runtime.copying import copy
from gpufma.runtime.resident import Buffer, Resident, padded

# What the arrays of one chunk should take together.
CHUNK_BYTES = 1 << 24
_IDLE_STAGES = 4

_Usage = wgpu.BufferUsage


class Chunk(NamedTuple):
    """`launch` gets the sources on the adapter, and records commands that fill the targets."""

    sources: Sequence[tuple[Bits, Type]]
    targets: Sequence[tuple[Bits, Type]]
    launch: Callable[[list[Resident], list[Resident]], None]


class _Stage:
    """A mappable buffer. While it is idle, one for writing is mapped and one for reading is not."""

    def __init__(self, context: Context, size: int, writing: bool) -> None:
        usage = _Usage.MAP_WRITE | _Usage.COPY_SRC if writing else _Usage.MAP_READ | _Usage.COPY_DST
        if context.unified:
            usage |= _Usage.STORAGE
        self.size, self.writing = size, writing
        self.buffer = Buffer(context.device.create_buffer(size=size, usage=usage))
        if writing:
            self.map().sync_wait()

    def map(self) -> Any:
        # NOSYNC skips an empty submission that only matters after queue.write_buffer.
        return self.buffer.raw.map_async("WRITE" if self.writing else "READ_NOSYNC")


class _Side:
    """A chunk's sources or targets, laid out in one stage."""

    def __init__(self, context: Context, arrays: Sequence[tuple[Bits, Type]], writing: bool):
        self.arrays = [array for array, _ in arrays]
        *offsets, self.size = itertools.accumulate(
            (padded(a.nbytes) for a in self.arrays), initial=0
        )
        size = max(1 << (self.size - 1).bit_length(), 1 << 16)
        fitting = (s for s in context.idle_stages if s.writing == writing and s.size >= size)
        found = min(fitting, key=lambda stage: stage.size, default=None)
        if found:
            context.idle_stages.remove(found)
        self.stage: _Stage = found or _Stage(context, size, writing)
        self.storage = self.stage.buffer if context.unified else context.pool.allocate(self.size)
        self.residents = [
            Resident(self.storage, array.shape, element, offset)
            for (array, element), offset in zip(arrays, offsets)
        ]

    def fill(self) -> None:
        for array, resident in zip(self.arrays, self.residents):
            self.stage.buffer.raw.write_mapped(blocks.packed(array).reshape(-1), resident.offset)
        self.stage.buffer.raw.unmap()

    def drain(self) -> None:
        raw = self.stage.buffer.raw
        memory = raw.read_mapped(0, self.size, copy=False)
        for array, resident in zip(self.arrays, self.residents):
            staged = np.frombuffer(memory, resident.type.bits, array.size, resident.offset)
            array[...] = staged.reshape(array.shape)
        raw.unmap()


def _submit(context: Context, chunk: Chunk, sources: _Side | None, targets: _Side | None) -> None:
    if sources and not context.unified:
        context.copy(sources.stage.buffer, 0, sources.storage, 0, sources.size)
    chunk.launch(sources.residents if sources else [], targets.residents if targets else [])
    if targets and not context.unified:
        context.copy(targets.storage, 0, targets.stage.buffer, 0, targets.size)
    context.flush()


def _await(context: Context, sides: Sequence[_Side]) -> None:
    if sides:
        promises = [side.stage.map() for side in sides]
        context.synchronize()
        for promise in promises:
            promise.sync_wait()


def _retire(context: Context, sides: Sequence[_Side]) -> None:
    """A stage is only reused after this, so an error or an interrupt leaves none half mapped."""
    for side in sides:
        if not side.stage.writing:
            side.drain()
        context.idle_stages.append(side.stage)
    del context.idle_stages[: -2 * _IDLE_STAGES]


def stream(context: Context, chunks: Iterable[Chunk]) -> None:
    """A chunk's sources are read before the previous chunk's targets are written."""
    running: list[_Side] = []
    for chunk in chunks:
        sources = _Side(context, chunk.sources, True) if chunk.sources else None
        targets = _Side(context, chunk.targets, False) if chunk.targets else None
        if sources:
            sources.fill()
        _await(context, running)
        _submit(context, chunk, sources, targets)
        _retire(context, running)
        running = [side for side in (sources, targets) if side]
    _await(context, running)
    _retire(context, running)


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
        stream(context, map(chunk, blocks.boxes(array.shape, CHUNK_BYTES // array.itemsize)))


def upload(context: Context, array: Bits, target: Resident) -> None:
    _exchange(context, array, target, upward=True)


def download(context: Context, source: Resident, array: Bits) -> None:
    _exchange(context, array, source, upward=False)


def uploaded(context: Context, array: Bits, element: Type) -> Resident:
    target = context.empty(array.shape, element)
    upload(context, array, target)
    return target
