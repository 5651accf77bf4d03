"""Makes Arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpufma.array import indexing, operations
from gpufma.array.array import Array
from gpufma.array.call import DeviceSpec
from gpufma.array.operands import from_host, to_numpy
from gpufma.device import HOST
from gpufma.formats import FLOAT64, MASK, Format, Type, promote, type_of
from gpufma.program.scalars import scalar_bits
from gpufma.program.structure import Pair, leaves, pair_type
from gpufma.program.tracing import is_weak
from gpufma.selection import get_device


def _host_array(x: Any, target: Type | None) -> tuple[Any, Type]:
    if isinstance(target, Format) and is_weak(x):
        return np.array(scalar_bits(x, target), target.bits), target
    if target is not None and (array := to_numpy(x)).dtype.kind in "iu":
        # An explicit dtype is the cast; integers beyond 2**53 would round twice on their way.
        if array.size and max(int(array.max()), -int(array.min())) > 1 << FLOAT64.precision:
            return from_host(array)
        x = array.astype(np.float64)
    return from_host(x)


def _as_pair(x: Any, dtype: Any, device: DeviceSpec) -> Any:
    if dtype is not None:
        x = operations.astype(x, dtype)
    if not isinstance(x, Pair):
        return asarray(x, device=device)
    return x.from_words(asarray(x.hi, device=device), asarray(x.lo, device=device))


def asarray(x: Any, dtype: Any = None, device: DeviceSpec = None) -> Any:
    """`x` as an Array on `device`: by default where it is, or else on the best device.

    NumPy data is copied. A `dtype` rounds once, to nearest.
    """
    if isinstance(x, Pair) or pair_type(dtype, x):
        return _as_pair(x, dtype, device)
    target = None if dtype is None else type_of(dtype)
    if isinstance(x, Array):
        array = x if device is None else x.to_device(device)
        return array if target in (None, array.type) else array.astype(dtype)
    place = get_device(device)
    bits, element = _host_array(x, target)
    if target not in (None, element):
        values = bits.view(element.dtype.newbyteorder(bits.dtype.byteorder))
        bits, element = from_host(operations.astype(values, dtype, device=HOST))
    array = Array.allocate(bits.shape, element, place)
    place.upload(bits, array.data)
    return array


def assignable(value: Any, target: Array) -> Array:
    """`value` in the format of `target`, on its device. Python numbers round; arrays only widen."""
    if is_weak(value) or (isinstance(value, list | tuple) and target.type is not MASK):
        return asarray(value, target.dtype, target.device)
    source = asarray(value, device=target.device)
    if source.type is target.type:
        return source
    formats = [t for t in (source.type, target.type) if isinstance(t, Format)]
    if len(formats) < 2 or promote(formats) is not target.type:
        raise TypeError(
            f"assigning {source.dtype} to {target.dtype} would round silently; "
            f"write gpufma.astype(value, '{target.dtype}')"
        )
    return source.astype(target.dtype)


def empty(shape: Any, dtype: Any = np.float64, device: DeviceSpec = None) -> Any:
    """An Array whose elements are arbitrary."""
    if pair := pair_type(dtype):
        return pair.pair.from_words(*(empty(shape, pair.word.dtype, device) for _ in range(2)))
    return Array.allocate(indexing.stand_in(shape).shape, type_of(dtype), get_device(device))


def full(shape: Any, fill_value: Any, dtype: Any = None, device: DeviceSpec = None) -> Any:
    """An Array of `fill_value`, in that value's format unless `dtype` is given."""
    value = asarray(fill_value, dtype, device)
    array = empty(shape, value.dtype, leaves(value)[0].device)
    array[...] = value
    return array


def zeros(shape: Any, dtype: Any = np.float64, device: DeviceSpec = None) -> Any:
    return full(shape, 0, dtype, device)
