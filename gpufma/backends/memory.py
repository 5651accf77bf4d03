"""Handles to data on an adapter. Loading this module does not load wgpu."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.types import Type

# The largest alignment that an adapter may ask of a binding.
ALIGNMENT = 256
MAX_LANES = 16  # elements in a packet


class Buffer:
    """A `GPUBuffer`. One that is not shared with the user goes back to its pool when dropped."""

    __slots__ = ("__weakref__", "foreign", "raw", "shared")

    def __init__(self, raw: Any, foreign: bool = False):
        self.raw = raw
        self.foreign = foreign  # made by the user: the bytes after an array are not ours
        self.shared = foreign


# The bytes of a buffer that a shader sees: their offset and size.
Window: TypeAlias = tuple[Buffer, int, int]

# Stand-ins point into this byte, and far beyond it, but are never read.
_NOWHERE = np.empty(1, np.uint8)


class Resident:
    """Elements of a buffer. The offset and the strides count elements; strides may be negative.

    It is dense if shaders can move it in whole packets: it is contiguous and aligned, and no other
    data lies in the rest of its last packet.
    """

    __slots__ = ("buffer", "dense", "offset", "shape", "size", "strides", "type")

    def __init__(self, buffer: Buffer, shape: Shape, element: Type, offset: int = 0) -> None:
        """A contiguous, aligned array; unless the buffer is foreign, its padding is its own."""
        self.buffer, self.shape, self.type, self.offset = buffer, shape, element, offset
        self.size = math.prod(shape)
        self.strides = blocks.contiguous_strides(shape)
        self.dense = not buffer.foreign or self.size % MAX_LANES == 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.type.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.type.itemsize

    @property
    def is_contiguous(self) -> bool:
        return self.strides == blocks.contiguous_strides(self.shape) or not self.size

    def view(self, offset: int, shape: Shape, strides: Sequence[int]) -> Resident:
        """Some of the same elements."""
        part = Resident(self.buffer, shape, self.type, offset)
        part.strides = tuple(stride if n > 1 else 0 for stride, n in zip(strides, shape))
        ends_alike = self.dense and offset + part.size == self.offset + self.size
        part.dense = (
            part.is_contiguous
            and offset * self.itemsize % ALIGNMENT == 0
            and (ends_alike or part.size % MAX_LANES == 0)
        )
        return part

    def stand_in(self) -> Bits:
        """An array whose addresses are those in the buffer, plus a constant. Never read it."""
        itemsize = self.itemsize
        first = np.lib.stride_tricks.as_strided(
            _NOWHERE, (2, itemsize), (self.offset * itemsize, 1)
        )
        return np.lib.stride_tricks.as_strided(
            first[1].view(self.type.bits), self.shape, [n * itemsize for n in self.strides]
        )

    def arranged(self, arrange: Callable[[Bits], Bits]) -> Resident:
        """What `arrange` makes of a NumPy array. It must give a view, and read nothing."""
        part, itemsize = arrange(self.stand_in()), self.itemsize
        offset = (part.ctypes.data - _NOWHERE.ctypes.data) // itemsize if part.size else 0
        return self.view(offset, part.shape, [n // itemsize for n in part.strides])

    def transpose(self, order: Sequence[int]) -> Resident:
        shape = tuple(self.shape[axis] for axis in order)
        return self.view(self.offset, shape, [self.strides[axis] for axis in order])

    def broadcast_to(self, shape: Shape) -> Resident:
        if shape == self.shape:
            return self
        return self.view(self.offset, shape, (0,) * (len(shape) - self.ndim) + self.strides)

    def access(self, shape: Shape) -> str | Shape:
        """How a kernel of that shape reaches it: "dense", or by these strides."""
        whole = self.broadcast_to(shape)
        return "dense" if whole.dense else whole.strides

    def part(self, box: blocks.Box) -> Resident:
        offset = self.offset + sum(s.start * stride for s, stride in zip(box, self.strides))
        return self.view(offset, blocks.box_shape(box), self.strides)

    def span(self) -> range:
        """The positions from an aligned one below the lowest to the highest, if there are any."""
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides)]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return range(self.offset + low & -(ALIGNMENT // self.itemsize), self.offset + high + 1)

    def window(self, start: int = 0, count: int | None = None) -> Window:
        """Of a dense array: `count` elements from `start`, a multiple of 256, and their padding."""
        return self._window(self.offset + start, self.size if count is None else count)

    def spanned(self) -> tuple[Window, int]:
        """A window of all elements, and the offset within it."""
        span = self.span()
        return self._window(span.start, len(span)), self.offset - span.start

    def _window(self, start: int, count: int) -> Window:
        itemsize = self.type.itemsize
        size = padded(count * itemsize)
        if self.buffer.foreign:
            size = min(size, (self.buffer.raw.size - start * itemsize) & ~3)
        return self.buffer, start * itemsize, size


# An operand: NumPy's bits, or an array on the adapter.
View: TypeAlias = Resident | Bits


def padded(nbytes: int) -> int:
    """Up to a multiple of `ALIGNMENT`; never 0."""
    return nbytes + 255 & ~255 or 256


def layout(x: View) -> Hashable:
    """All that a prepared run may depend on, besides `sharing`."""
    if type(x) is Resident:
        return x.type, x.shape, x.strides, x.dense, x.offset % ALIGNMENT, x.buffer.foreign
    return x.dtype, x.shape, x.strides  # type: ignore[union-attr]


def sharing(arrays: Sequence[object], results: Sequence[View]) -> Hashable:
    """Which `arrays` lie in the buffer of which result, and how far from it."""
    return tuple(
        [
            (j, k, x.offset * x.type.itemsize - y.offset * y.type.itemsize)
            for j, y in enumerate(results)
            if type(y) is Resident
            for k, x in enumerate(arrays)
            if type(x) is Resident and x.buffer.raw is y.buffer.raw
        ]
    )


def _addresses(x: View, y: View) -> tuple[Bits, Bits] | None:
    """Arrays that overlap as the two do; None if they lie in different memories."""
    if isinstance(x, Resident) and isinstance(y, Resident):
        return (x.stand_in(), y.stand_in()) if x.buffer.raw is y.buffer.raw else None
    return None if isinstance(x, Resident) or isinstance(y, Resident) else (x, y)


def overlap(x: View, y: View) -> bool:
    """Whether they share a byte, or it is too hard to tell."""
    pair = _addresses(x, y)
    try:
        return pair is not None and np.shares_memory(*pair, max_work=1000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def coincide(x: View, y: View) -> bool:
    """Whether each element of one is the same element of the other."""
    if x is y or x.shape != y.shape:
        return x is y
    layouts = {
        (a.ctypes.data, a.shape, a.itemsize, *(s for s, n in zip(a.strides, a.shape) if n > 1))
        for a in _addresses(x, y) or ()
    }
    return len(layouts) == 1


def arranged(x: View, arrange: Callable[[Bits], Bits]) -> View:
    return x.arranged(arrange) if isinstance(x, Resident) else arrange(x)


def within(x: View, box: blocks.Box) -> View:
    return x.part(box) if isinstance(x, Resident) else blocks.within(x, box)
