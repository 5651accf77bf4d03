"""Turns what users pass into bits and an element type."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from gpufma.array import dlpack
from gpufma.formats import FLOAT64, Bits, Type, as_bits, type_of
from gpufma.program.structure import Operators


def refuse_masked(value: Any) -> None:
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        raise TypeError(
            "gpufma does not carry the mask of a masked array; pass x.filled(np.nan) or x.data, "
            "and put the mask back on the result"
        )


def is_lazy(value: Any) -> bool:
    dask = sys.modules.get("dask.array")
    return dask is not None and isinstance(value, dask.Array)


def _check_items(items: Any) -> None:
    if set(map(type, items)) <= {int, float, bool}:
        return
    for item in items:
        if isinstance(item, list | tuple):
            _check_items(item)
        elif isinstance(item, Operators):
            raise TypeError(f"a list cannot hold a {type(item).__name__}; pass it on its own")
        elif not isinstance(item, int | float):
            from_host(item)


def _from_list(items: Any) -> Any:
    _check_items(items)
    array = np.asarray(items)
    try:  # Python's integers are weak
        return array.astype(np.float64) if array.dtype.kind in "iuO" else array
    except OverflowError:
        raise ValueError("an integer in this list becomes infinity in float64") from None


def to_numpy(value: Any) -> Any:
    """A plain NumPy array of the dtype that `value` has, with no copy where that can be."""
    refuse_masked(value)
    if isinstance(value, list | tuple | range):
        return _from_list(value)
    if not isinstance(value, np.ndarray | np.generic) and dlpack.is_offered(value):
        return dlpack.receive(value)
    array = np.asarray(value)
    if array.dtype.kind in "OUS" and not isinstance(value, np.ndarray):
        raise TypeError(
            f"gpufma computes with arrays, lists and numbers, not with {type(value).__name__}; "
            "convert it with float() or np.asarray, or declare it with kernel(static=...)"
        )
    return array


def from_host(value: Any) -> tuple[Bits, Type]:
    """Anything that NumPy can read; a Python number becomes float64."""
    if isinstance(value, int) and not isinstance(value, bool):
        return _from_list([value]).view(FLOAT64.bits).reshape(()), FLOAT64
    array = to_numpy(value)
    element = type_of(array.dtype)
    return as_bits(array, element), element
