"""Handles to data on an adapter. Loading this module does not load wgpu."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

from gpufma.blocks import Selection
from gpufma.formats import Bits, Shape, Type


class Buffer:
    """A `GPUBuffer`. One that is not shared with the user goes back to its pool when dropped."""

    __slots__ = ("__weakref__", "foreign", "raw", "shared")

    def __init__(self, raw: Any, foreign: bool = False):
        self.raw = raw
        self.foreign = foreign  # made by the user: the bytes after an array are not ours
        self.shared = foreign


# The bytes of a buffer that a shader sees: their offset and size.
Window: TypeAlias = tuple[Buffer, int, int]


class Resident(NamedTuple):
    """A contiguous array in a buffer. Unless that is foreign, it is padded to 256 bytes."""

    buffer: Buffer
    shape: Shape
    type: Type
    offset: int = 0  # in bytes, a multiple of 256

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.type.itemsize

    def reshape(self, shape: Shape) -> Resident:
        return self._replace(shape=shape)

    def window(self, start: int, count: int) -> Window:
        """`count` elements from `start`, a multiple of 256, with what padding there is."""
        offset = self.offset + start * self.type.itemsize
        size = padded(count * self.type.itemsize)
        if self.buffer.foreign:
            size = min(size, (self.buffer.raw.size - offset) & ~3)
        return self.buffer, offset, size


class Strided(NamedTuple):
    array: Resident
    selection: Selection

    @property
    def shape(self) -> Shape:
        return self.selection.shape


# An operand of a reduction, transposed and broadcast without a copy.
View: TypeAlias = Strided | Bits


def padded(nbytes: int) -> int:
    """The largest alignment that an adapter may ask of a binding; never 0."""
    return nbytes + 255 & ~255 or 256
