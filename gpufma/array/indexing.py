"""NumPy's basic indexing and reshaping, for arrays in any memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpufma.backends.memory import MAX_LANES, Resident, View, arranged
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.types import Type


def stand_in(shape: int | Sequence[int]) -> Bits:
    """An array of `shape` that takes no memory, so that NumPy can check and compute shapes."""
    return np.broadcast_to(np.False_, shape)


def is_basic_item(index: object) -> bool:
    if isinstance(index, bool):
        return False
    return index is None or index is ... or isinstance(index, slice | int | np.integer)


def is_basic(key: object) -> bool:
    return all(map(is_basic_item, key if isinstance(key, tuple) else (key,)))


def as_view(key: object) -> tuple[Any, ...]:
    """A basic key that gives a view also where NumPy would give a scalar."""
    key = key if isinstance(key, tuple) else (key,)
    return key if ... in key else (*key, ...)


def select(data: View, key: object) -> View:
    if not is_basic(key):
        raise IndexError(
            "an Array is assigned through integers, slices, None and ... alone; add into positions "
            "with gpufma.bincount, or choose by a mask with gpufma.where"
        )
    return arranged(data, lambda whole: whole[as_view(key)])


def reshaped(data: View, shape: Shape) -> View | None:
    """The same elements in a shape of the same size; None if that takes a copy."""
    strides = blocks.reshaped_strides(data.shape, data.strides, shape) if data.size else shape
    if strides is None:
        return None
    return (
        data.view(data.offset, shape, strides)
        if isinstance(data, Resident)
        else data.reshape(shape)
    )


def retyped(data: View, element: Type) -> View:
    if not isinstance(data, Resident):
        return data.view(element.bits)
    like, size = data.stand_in().view(element.bits), element.itemsize
    offset, rest = divmod(data.offset * data.itemsize, size)
    if rest or any(stride % size for stride in like.strides):
        raise ValueError(
            f"this view is not aligned for {element.dtype}; take the view of a .copy()"
        )
    whole = Resident(data.buffer, like.shape, element, offset)
    # Only an array that ends within a packet is known to own the rest of it.
    whole.dense = data.dense and data.size % MAX_LANES != 0
    return whole.view(offset, like.shape, [stride // size for stride in like.strides])


def spanned(data: View) -> tuple[View, int, Shape]:
    """A vector from the lowest element to the highest, the first one's place, and the strides in
    it. NumPy's strides must be whole elements.
    """
    unit = 1 if isinstance(data, Resident) else data.itemsize
    strides = tuple(stride // unit for stride in data.strides)
    reaches = [(length - 1) * stride for length, stride in zip(data.shape, strides)]
    start, count = -sum(r for r in reaches if r < 0), sum(map(abs, reaches)) + 1 if data.size else 0
    if isinstance(data, Resident):
        return data.view(data.offset - start * bool(count), (count,), (1,)), start, strides
    if data.ndim == 1 and strides == (1,):
        return data, 0, strides
    lowest = data[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]
    vector = np.lib.stride_tricks.as_strided(lowest.view(f"u{unit}"), (count,), (unit,))
    return vector.view(data.dtype), start, strides
