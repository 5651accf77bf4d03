"""NumPy's basic indexing and reshaping, worked out on shapes alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpufma.blocks import Selection
from gpufma.formats import Shape


def stand_in(shape: Any) -> Any:
    """An array of `shape` that takes no memory, so that NumPy can check and compute shapes."""
    return np.broadcast_to(np.False_, shape)


def _is_basic(index: Any) -> bool:
    if isinstance(index, bool):
        return False
    return index is None or index is ... or isinstance(index, slice | int | np.integer)


def select(shape: Shape, key: Any) -> Selection:
    key = key if isinstance(key, tuple) else (key,)
    if not all(map(_is_basic, key)):
        raise IndexError(
            "an Array takes integers, slices, None and ... as indices; select by a mask with "
            "gpufma.where, or index np.asarray(x)"
        )
    return selection_of(shape, lambda whole: whole[key if ... in key else (*key, ...)])


def selection_of(shape: Shape, view: Callable[[Any], Any]) -> Selection:
    """What `view` selects of a contiguous array. It must not copy or read."""
    # One byte for each element makes addresses positions. This memory is never read.
    whole = np.lib.stride_tricks.as_strided(
        np.empty(1, np.uint8), shape, Selection.whole(shape).strides
    )
    part = view(whole)
    return Selection(part.ctypes.data - whole.ctypes.data, part.shape, part.strides)
