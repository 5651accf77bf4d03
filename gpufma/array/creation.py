"""Makes Arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpufma.array import casting, indexing, operations
from gpufma.array.array import Array, allocate
from gpufma.array.call import DeviceSpec, broadcasts_to
from gpufma.array.operands import to_numpy, unrounded
from gpufma.backends.memory import coincide, overlap
from gpufma.core.scalars import scalar_bits
from gpufma.core.types import MASK, Format, Shape, as_bits, find_type, promote, type_of
from gpufma.ir.structure import Pair, leaves, pair_type, rebuild
from gpufma.ir.tracing import is_weak
from gpufma.placement.device import HOST
from gpufma.placement.selection import get_device


def _as_operand(x: Any) -> Any:
    return x if isinstance(x, Pair | Array) or is_weak(x) else unrounded(x)


def _shape(x: Any) -> Shape:
    return () if is_weak(x) else x.shape


def _filled(shape: Any, x: Any, dtype: Any, device: DeviceSpec) -> Any:
    """A new Array. Without a `dtype`, it has the format of `x`; with one, `x` is rounded once."""
    first = leaves(x)[0] if isinstance(x, Pair) else x
    if device is None and isinstance(first, Array):
        device = first.device
    if dtype is None:
        x = x if isinstance(x, Pair | Array) or is_weak(x) else to_numpy(x)
        dtype = np.float64 if is_weak(x) else x.dtype
    x = _as_operand(x)
    is_exact = isinstance(x, np.ndarray) and x.dtype.kind in "iuO"
    dtype = pair_type(dtype, None if is_exact else x) or type_of(dtype).dtype
    target = empty(_shape(x) if shape is None else shape, dtype, device)
    _store(x, target)
    return target


def asarray(x: Any, dtype: Any = None, device: DeviceSpec = None) -> Any:
    """`x` as an Array on `device`: by default where it is, or else on the best device.

    NumPy data is copied. A `dtype` rounds once, to nearest.
    """
    if isinstance(x, Pair) and (dtype is None or pair_type(dtype, x) == x.dtype):  # type: ignore[attr-defined]
        return x._from_words(asarray(x.hi, device=device), asarray(x.lo, device=device))
    if isinstance(x, Array) and (
        dtype is None or (not pair_type(dtype, x) and type_of(dtype) is x._type)
    ):
        return x if device is None else x.to_device(device)
    return _filled(None, x, dtype, device)


def _fitted(x: Any, shape: Shape) -> Any:
    """Without the leading axes of length 1 that NumPy allows in an assignment."""
    given = _shape(x)
    extra = max(len(given) - len(shape), 0)
    if given[:extra] != (1,) * extra or not broadcasts_to(given[extra:], shape):
        raise ValueError(f"cannot assign shape {given} to shape {shape}")
    return x[(0,) * extra + (...,)] if extra else x


def _store(x: Any, target: Any) -> None:
    """Round `x` once into an Array or a pair of them. Data on the host is converted there."""
    x, dtype = _fitted(x, target.shape), target.dtype
    if isinstance(leaves(x)[0], Array):
        if isinstance(x, Array) and isinstance(target, Array) and x._type is target._type:
            _copy(x, target)
        else:
            operations.astype(x, dtype, out=target, device=leaves(target)[0].device)
    elif is_weak(x) and isinstance(target, Array) and isinstance(target._type, Format):
        bits = np.array(scalar_bits(x, target._type), target._type.bits)
        _copy(Array(bits, target._type, HOST), target)
    elif (
        isinstance(x, np.ndarray)
        and isinstance(target, Array)
        and find_type(x.dtype) is target._type
    ):
        _copy(Array(as_bits(x, target._type), target._type, HOST), target)
    else:
        whole = math.prod(_shape(x)) <= casting.BOX
        for key in [...] if whole else casting.boxes(target.shape):
            part = (
                x
                if whole
                else rebuild(x, (np.broadcast_to(w, target.shape)[key] for w in leaves(x)))
            )
            converted = operations.astype(part, dtype, device=HOST)
            for word, place in zip(leaves(converted), leaves(target[key])):
                _store(np.asarray(word), place)


def _copy(source: Array, target: Array) -> None:
    if not coincide(source._data, target._data):
        (source.copy() if overlap(source._data, target._data) else source)._copy_into(target)


def assign(value: Any, target: Array) -> None:
    """`target[...] = value`. Python numbers round; arrays only widen."""
    if not is_weak(value) and (not isinstance(value, list | tuple) or target._type is MASK):
        value = value if isinstance(value, Array | Pair) else to_numpy(value)
        source = pair_type(value.dtype) or type_of(value.dtype)
        formats = [t for t in (source, target._type) if isinstance(t, Format)]
        if source is not target._type and (
            len(formats) < 2 or promote(formats) is not target._type
        ):
            raise TypeError(
                f"assigning {value.dtype} to {target.dtype} would round silently; "
                f"write gpufma.astype(value, '{target.dtype}')"
            )
    _store(_as_operand(value), target)


def empty(shape: Any, dtype: Any = np.float64, device: DeviceSpec = None) -> Any:
    """An Array whose elements are arbitrary."""
    if pair := pair_type(dtype):
        return pair.pair._from_words(*(empty(shape, pair.word.dtype, device) for _ in range(2)))
    return allocate(indexing.stand_in(shape).shape, type_of(dtype), get_device(device))


def full(shape: Any, fill_value: Any, dtype: Any = None, device: DeviceSpec = None) -> Any:
    """An Array of `fill_value`, in that value's format unless `dtype` is given."""
    return _filled(shape, fill_value, dtype, device)


def zeros(shape: Any, dtype: Any = np.float64, device: DeviceSpec = None) -> Any:
    return full(shape, 0, dtype, device)
