"""NumPy's basic indexing and reshaping, for arrays in any memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpufma.backends.memory import Resident, View, arranged
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape


def stand_in(shape: int | Sequence[int]) -> Bits:
    """An array of `shape` that takes no memory, so that NumPy can check and compute shapes."""
    return np.broadcast_to(np.False_, shape)


def _is_basic(index: object) -> bool:
    if isinstance(index, bool):
        return False
    return index is None or index is ... or isinstance(index, slice | int | np.integer)


def is_basic(key: object) -> bool:
    return all(map(_is_basic, key if isinstance(key, tuple) else (key,)))


def as_view(key: object) -> tuple[Any, ...]:
    """A basic key that gives a view also where NumPy would give a scalar."""
    key = key if isinstance(key, tuple) else (key,)
    return key if ... in key else (*key, ...)


def select(data: View, key: object) -> View:
    if not is_basic(key):
        raise IndexError(
            "an Array takes integers, slices, None and ... as indices; select by a mask with "
            "gpufma.where, or index np.asarray(x)"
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
