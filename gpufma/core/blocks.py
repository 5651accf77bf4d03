"""Cuts a broadcast job into boxes of bounded size, without expanding an operand."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from gpufma.core.binary import Bits

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """Equal shapes pass as they are, even with the unknown lengths of a lazy array."""
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"shapes {', '.join(map(str, shapes))} do not broadcast; aligned on the right, "
            "lengths must be equal or 1"
        ) from None


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    return len(shape) <= len(target) and all(n in (1, m) for n, m in zip(shape[::-1], target[::-1]))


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
    return array[(*box, ...)]  # type: ignore[arg-type]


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


def memory_order(strides: Sequence[int]) -> list[int]:
    """Axes from the largest stride to the smallest."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def transposed(array: Bits, order: Sequence[int]) -> Bits:
    """`array`, aligned to the right as in broadcasting, with its axes in `order`."""
    if array.ndim == 0:
        return array
    return array[(np.newaxis,) * (len(order) - array.ndim)].transpose(order)


@lru_cache(maxsize=1024)
def contiguous_strides(shape: Shape) -> Shape:
    """In elements, for the C order; 0 for an axis of length 1."""
    return tuple(math.prod(shape[k + 1 :]) * (n > 1) for k, n in enumerate(shape))


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Those that give the same elements a new shape, if there are any. There are some elements."""
    lengths, (steps,) = merge_axes(shape, [strides])
    runs, found = list(zip(lengths, steps)), []
    left, step = 1, 0
    for length in reversed(new_shape):
        if left == 1 and length > 1:
            left, step = runs.pop()
        if left % length:
            return None
        found.append(step)
        left, step = left // length, step * length
    return tuple(reversed(found))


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
