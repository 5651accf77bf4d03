"""Streams NumPy data through mapped buffers, filling one while the adapter works on another."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import wgpu

from gpufma.backends.memory import Buffer, Resident, padded
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.types import Type

# What the arrays of one chunk should take together.
CHUNK_BYTES = 1 << 24
_IDLE_STAGES = 8

_Usage = wgpu.BufferUsage


class Chunk(NamedTuple):
    """`launch` gets the sources on the adapter, and records commands that fill the targets."""

    sources: Sequence[tuple[Bits, Type]]
    targets: Sequence[tuple[Bits, Type]]
    launch: Callable[[list[Resident], list[Resident]], None]


def _stage(context: Context, nbytes: int, writing: bool) -> Buffer:
    """A mappable buffer. While it is idle, one for writing is mapped and one for reading is not."""
    usage = _Usage.MAP_WRITE | _Usage.COPY_SRC if writing else _Usage.MAP_READ | _Usage.COPY_DST
    if context.unified:
        usage |= _Usage.STORAGE
    fitting = (s for s in context.idle_stages if s.raw.usage == usage and s.raw.size >= nbytes)
    if stage := min(fitting, key=lambda stage: stage.raw.size, default=None):
        context.idle_stages.remove(stage)
        return stage
    context.forget()  # stages that were displaced, or abandoned at an interrupt
    stage = Buffer(context.pool.create(max(1 << (nbytes - 1).bit_length(), 1 << 16), usage))
    if writing:
        context.synchronize([stage])
    return stage


class _Side:
    """A chunk's sources or targets, laid out in one stage."""

    def __init__(self, context: Context, arrays: Sequence[tuple[Bits, Type]], writing: bool):
        self.arrays = [array for array, _ in arrays]
        self.writing = writing
        *offsets, self.size = itertools.accumulate(
            (padded(a.nbytes) for a in self.arrays), initial=0
        )
        self.stage = _stage(context, self.size, writing)
        self.storage = self.stage if context.unified else context.pool.allocate(self.size)
        self.residents = [
            Resident(self.storage, array.shape, element, offset // element.itemsize)
            for (array, element), offset in zip(arrays, offsets)
        ]

    def fill(self) -> None:
        for array, resident in zip(self.arrays, self.residents):
            self.stage.raw.write_mapped(
                blocks.packed(array).reshape(-1), resident.offset * array.itemsize
            )
        self.stage.raw.unmap()

    def drain(self) -> None:
        memory = self.stage.raw.read_mapped(0, self.size, copy=False)
        for array, resident in zip(self.arrays, self.residents):
            staged = np.frombuffer(
                memory, resident.type.bits, array.size, resident.offset * array.itemsize
            )
            array[...] = staged.reshape(array.shape)
        self.stage.raw.unmap()


def _record(context: Context, chunk: Chunk, sources: _Side | None, targets: _Side | None) -> None:
    if sources and not context.unified:
        context.copy(sources.stage, 0, sources.storage, 0, sources.size)
    chunk.launch(sources.residents if sources else [], targets.residents if targets else [])
    if targets and not context.unified:
        context.copy(targets.storage, 0, targets.stage, 0, targets.size)


def _await(context: Context, sides: Sequence[_Side]) -> None:
    if sides:
        context.synchronize([side.stage for side in sides])


def _retire(context: Context, sides: Sequence[_Side]) -> None:
    """A stage is only reused after this, so an error or an interrupt leaves none half mapped."""
    for side in sides:
        if not side.writing:
            side.drain()
        context.idle_stages.append(side.stage)
    del context.idle_stages[:-_IDLE_STAGES]


def stream(context: Context, chunks: Iterable[Chunk]) -> None:
    """A chunk's sources are read before the previous chunk's targets are written.

    Targets are written only once the device has proved that their work ran.
    """
    running: list[_Side] = []
    for chunk in chunks:
        if running:
            context.flush()
        sources = _Side(context, chunk.sources, True) if chunk.sources else None
        targets = _Side(context, chunk.targets, False) if chunk.targets else None
        if sources:
            context.check_alive()  # writing to a lost device's memory may abort
            sources.fill()
        _await(context, running)
        _record(context, chunk, sources, targets)
        if running:
            context.flush()
            _retire(context, running)
        running = [side for side in (sources, targets) if side]
    _await(context, running)
    _retire(context, running)


def put(context: Context, array: Bits, element: Type) -> Resident:
    """Upload an array that is not empty, and small enough for one chunk."""
    target = context.empty(array.shape, element)
    stream(context, [Chunk([(array, element)], [], lambda up, _: context.copy_run(up[0], target))])
    return target


def get(context: Context, source: Resident, array: Bits) -> None:
    """Download a dense array that is not empty, and small enough for one chunk."""
    targets = [(array, source.type)]
    stream(context, [Chunk([], targets, lambda _, down: context.copy_run(source, down[0]))])
