"""Turns what users pass into bits and an element type."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from gpufma.array import labels
from gpufma.core.scalars import NUMBER_TYPES, Number, rounded, scalar_bits, shown
from gpufma.core.types import FLOAT64, Bits, Type, as_bits, type_of
from gpufma.interop import dlpack
from gpufma.ir.structure import Operators

# float64 holds every integer up to this one.
EXACT_INTEGERS = 1 << FLOAT64.precision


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


def _item_types(items: Any) -> set[type]:
    """Of the Python numbers in nested lists. Whatever else is there must be a float or an array."""
    types = set(map(type, items))
    if types <= {*NUMBER_TYPES, bool}:
        return types
    labels.require_broadcast_alike(map(labels.axes_of, items))
    for item in items:
        if isinstance(item, list | tuple):
            types |= _item_types(item)
        elif isinstance(item, Operators):
            raise TypeError(f"a list cannot hold a {type(item).__name__}; pass it on its own")
        elif not isinstance(item, Number):
            from_host(item)
    return types


def _from_list(items: Any) -> Any:
    has_integers = isinstance(items, range) or int in _item_types(items)
    array = np.asarray(items)
    if has_integers and array.dtype.kind == "f" and (np.abs(array) >= EXACT_INTEGERS).any():
        return np.asarray(items, object)  # NumPy may have rounded one
    return array


def unrounded(value: Any) -> Any:
    """A plain NumPy array of the very numbers in `value`, with no copy where that can be.

    A list may give integers, or Python's own numbers as objects.
    """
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


def python_number(item: Any) -> Number:
    """An element of an array of objects."""
    if isinstance(item, Number):
        return item
    if isinstance(item, np.generic | np.ndarray) and not item.ndim:
        return python_number(item.item())
    raise TypeError(f"an array of objects must hold numbers, not a {type(item).__name__}")


def fits_float64(integers: Any) -> bool:
    return not integers.size or max(int(integers.max()), -int(integers.min())) <= EXACT_INTEGERS


def _exact_bits(item: Any) -> int:
    number = python_number(item)
    bits, exact = rounded(number, FLOAT64)
    if not exact:
        raise ValueError(
            f"a list means float64, which does not hold the number {shown(number)} exactly; "
            "round it with gpufma.astype(x, 'float64'), or keep 106 bits with "
            "gpufma.astype(x, DoubleWord)"
        )
    return bits


def to_numpy(value: Any) -> Any:
    """As `unrounded`, but the numbers of a list become float64, which must hold them exactly."""
    array = unrounded(value)
    if not isinstance(value, list | tuple | range) or array.dtype.kind not in "iuO":
        return array
    if array.dtype.kind != "O" and fits_float64(array):
        return array.astype(np.float64)
    bits = np.array([_exact_bits(item) for item in array.ravel().tolist()], FLOAT64.bits)
    return bits.view(np.float64).reshape(array.shape)


def from_host(value: Any) -> tuple[Bits, Type]:
    """Anything that NumPy can read; a Python number becomes float64."""
    if type(value) in NUMBER_TYPES:
        return np.array(scalar_bits(value, FLOAT64), FLOAT64.bits), FLOAT64
    array = to_numpy(value)
    element = type_of(array.dtype)
    return as_bits(array, element), element
