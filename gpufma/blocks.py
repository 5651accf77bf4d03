"""Cuts a broadcast job into boxes of bounded size, without expanding an operand."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpufma.formats import Bits, Shape

Box: TypeAlias = tuple[slice, ...]


class Selection(NamedTuple):
    """Elements of a contiguous array, by their positions in it. Strides may be 0 or negative."""

    offset: int
    shape: Shape
    strides: Shape

    @staticmethod
    def whole(shape: Shape, broadcast_to: Shape | None = None) -> Selection:
        target = shape if broadcast_to is None else broadcast_to
        return Selection(0, target, broadcast_strides(shape, target))

    def part(self, box: Box) -> Selection:
        offset = self.offset + sum(s.start * stride for s, stride in zip(box, self.strides))
        return Selection(offset, box_shape(box), self.strides)

    def transposed(self, order: Sequence[int]) -> Selection:
        shape, strides = (tuple(own[axis] for axis in order) for own in (self.shape, self.strides))
        return Selection(self.offset, shape, strides)

    def span(self) -> range:
        """From the first to the last position of a selection that is not empty."""
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides)]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return range(self.offset + low, self.offset + high + 1)

    def view(self, array: Bits) -> Bits:
        strides = [stride * array.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(
            array.reshape(-1)[self.offset :], self.shape, strides
        )


def boxes(shape: Shape, limit: int) -> Iterator[Box]:
    """Boxes of at most `limit` >= 1 elements; each is one run of the C order, and in order."""
    axis, inner = len(shape), 1
    while axis and inner * shape[axis - 1] <= limit:
        axis -= 1
        inner *= shape[axis]
    whole = tuple(slice(0, length) for length in shape[axis:])
    if axis == 0:
        yield whole
        return
    length, step = shape[axis - 1], limit // inner
    for outer in itertools.product(*map(range, shape[: axis - 1])):
        head = tuple(slice(i, i + 1) for i in outer)
        for start in range(0, length, step):
            yield (*head, slice(start, min(start + step, length)), *whole)


def box_shape(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def within(array: Bits, box: Box) -> Bits:
    """`array[box]`, as a view even if it has no axes."""
    key: Any = (*box, ...)
    return array[key]


def part(array: Bits, box: Box) -> Bits:
    """The view of `array` that broadcasts to `box`."""
    if array.ndim == 0:
        return array
    own = box[len(box) - array.ndim :]
    return array[tuple(s if n > 1 else slice(None) for s, n in zip(own, array.shape))]


def unexpanded(array: Bits) -> Bits:
    """`array` with each axis of stride 0 cut to length 1."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def is_packed(array: Bits) -> bool:
    """Whether `array` is contiguous, aligned and native-endian."""
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def packed(array: Bits) -> Bits:
    """A copy only if `array` is not packed."""
    if is_packed(array):
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def memory_order(array: Bits) -> list[int]:
    """Axes from the largest stride to the smallest."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def transposed(array: Bits, order: Sequence[int]) -> Bits:
    """`array`, aligned to the right as in broadcasting, with its axes in `order`."""
    if array.ndim == 0:
        return array
    return array[(np.newaxis,) * (len(order) - array.ndim)].transpose(order)


def broadcast_strides(shape: Shape, target: Shape) -> Shape:
    """Element strides with which a contiguous array of `shape` is read as `target`."""
    strides, step = [0] * len(target), 1
    for axis in range(-1, -len(shape) - 1, -1):
        strides[axis] = step if shape[axis] > 1 else 0
        step *= shape[axis]
    return tuple(strides)


def merge_axes(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """The same walk over each operand, with as few axes as possible."""
    lengths: list[int] = []
    columns: list[Shape] = []
    for axis, length in enumerate(shape):
        column = tuple(own[axis] for own in strides)
        if length == 1:
            continue
        if columns and columns[-1] == tuple(stride * length for stride in column):
            lengths[-1] *= length
            columns[-1] = column
        else:
            lengths.append(length)
            columns.append(column)
    return tuple(lengths), [tuple(column[k] for column in columns) for k in range(len(strides))]
