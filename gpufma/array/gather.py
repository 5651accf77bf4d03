"""`take`, and indexing by arrays. The array that is read is a table, whatever its strides."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpufma.array import indexing
from gpufma.array.call import device_for
from gpufma.array.handle import Handle
from gpufma.array.hints import Operand, of_two_arrays
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import Shaped, as_array, is_lazy, unrounded
from gpufma.array.operations import clip, where
from gpufma.array.ramps import ramp
from gpufma.backends.memory import ALIGNMENT
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.types import INT64, LENGTH, UINT64, find_type
from gpufma.ir.pairs import Pair
from gpufma.ir.tables import Table, TracedTable, checked
from gpufma.ir.values import Value, active, current
from gpufma.placement.device import HOST
from gpufma.placement.selection import DeviceSpec

Mode: TypeAlias = Literal["raise", "clip", "wrap"]
_MODES = ("raise", "clip", "wrap")


class _Axis(NamedTuple):
    length: int
    stride: int


def as_integers(
    given: object,
    name: str,
    wrong_type: type[Exception] = TypeError,
    too_wide: type[Exception] = ValueError,
) -> Shaped:
    """An Array, a Dask array or NumPy's, of 32 or 64 bits. Here a list of ints stays what it is."""
    x: Any = given if isinstance(given, Handle) or is_lazy(given) else unrounded(given)
    if isinstance(given, list | tuple | range) and not x.size:
        return x.astype(np.int64)
    if x.dtype.kind == "O" and all(isinstance(item, int) for item in x.flat):
        raise too_wide(f"{name} must fit 64 bits")
    if x.dtype.kind not in "iu":
        cure = (
            "select by a mask with gpufma.where"
            if x.dtype == bool
            else "write gpufma.astype(x, np.int64)"
        )
        raise wrong_type(f"{name} must be integers, not {x.dtype}; {cure}")
    return x if find_type(x.dtype) else x.astype(np.int32)


def _bounded(index: Value, length: Value, mode: Mode) -> Value:
    """As uint64, from 0 to below the length."""
    if mode == "raise":
        return checked(index, active().view(active().typed(length, LENGTH), UINT64))
    wide = index if index.type is UINT64 else index.astype(INT64.dtype)
    return (clip(wide, 0, length - 1) if mode == "clip" else wide % length).astype(UINT64.dtype)


def _position(mode: Mode, start: Value, terms: Sequence[Value]) -> Value:
    """Each axis has an index, a length and a stride."""
    position = active().typed(start, INT64).view(UINT64.dtype)
    for index, length, stride in zip(terms[::3], terms[1::3], terms[2::3]):
        position += _bounded(index, length, mode) * active().typed(stride, INT64).view(UINT64.dtype)
    return position


def _from_vector(mode: Mode, table: TracedTable, index: Value) -> Value:
    return table[index if mode == "raise" else _bounded(index, table.shape[0], mode)]


def _from_span(mode: Mode, table: TracedTable, start: Value, *terms: Value) -> Value:
    return table[_position(mode, start, terms)]


def _from_piece(
    mode: Mode, others: Value, table: TracedTable, start: Value, *terms: Value
) -> Value:
    position = _position(mode, start, terms)
    is_here = position < table.shape[0]
    return where(is_here, table[where(is_here, position, 0)], others)


_VECTOR, _SPAN, _PIECE = (BuiltIn(f, "mode") for f in (_from_vector, _from_span, _from_piece))


def _require_in_range(indices: Mapping[int, Shaped], shape: blocks.Shape) -> None:
    """Of those indices that the host holds."""
    for axis, index in indices.items():
        is_on_host = index.device is HOST if isinstance(index, Handle) else not is_lazy(index)
        if index.size and is_on_host:
            values, length = np.asarray(index), shape[axis]
            for end in (int(values.min()), int(values.max())):
                if not -length <= end < length:
                    raise IndexError(f"index {end} is out of range for an axis of length {length}")


def _spanned(x: Handle | Bits) -> tuple[Handle | Bits, int, blocks.Shape]:
    """A vector that holds all elements, the first one's place in it, and the strides there."""
    if isinstance(x, Handle):
        vector, start, strides = indexing.spanned(x._data)
        return x._view(vector), start, strides
    is_regular = x.dtype.isnative and x.flags.aligned and not any(n % x.itemsize for n in x.strides)
    return indexing.spanned(x if is_regular else blocks.packed(x))  # type: ignore[return-value]


def _read(table: Any, start: int, terms: list[object], mode: Mode, device: DeviceSpec) -> Any:
    """A table that is too large for the device is read in pieces."""
    arrays = [x for x in (table, *terms) if isinstance(x, Handle)]
    place = device_for(arrays, device)
    most = (place._backend.table_bytes - 2 * ALIGNMENT) // table.itemsize if place else table.size
    if table.size > most:
        result = table[0]
        for first in range(0, table.size, most):
            piece = Table(table[first : first + most])
            out = result if first and result.ndim else None
            result = _PIECE(mode, result, piece, start - first, *terms, out=out, device=device)
        return result
    if start == 0 and terms[1:] == [table.size, 1]:
        return _VECTOR(mode, Table(table), terms[0], device=device)
    return _SPAN(mode, Table(table), start, *terms, device=device)


def _merged(shape: blocks.Shape, strides: blocks.Shape, axes: Sequence[int]) -> list[_Axis]:
    """These axes, of which neighbours are joined where one stride serves both."""
    lengths, (steps,) = blocks.merge_axes(
        tuple(shape[k] for k in axes), [tuple(strides[k] for k in axes)]
    )
    return list(map(_Axis, lengths, steps))


def _whole_axes(axes: Sequence[_Axis], after: int, beside: Handle | None) -> list[object]:
    """The terms that read these axes from end to end. The result has `after` axes behind them."""
    terms: list[object] = []
    for k, (length, stride) in enumerate(axes, 1):
        index = ramp(length, beside).reshape(length, *[1] * (len(axes) - k + after))
        terms += index, length, stride
    return terms


def gathered(
    x: Handle | Bits, indices: Mapping[int, Shaped], at: int, mode: Mode, device: DeviceSpec
) -> Any:
    """Some axes are indexed. Their indices broadcast, and stand after `at` of the other axes."""
    block = blocks.broadcast([index.shape for index in indices.values()])
    table, start, strides = _spanned(x)
    others = [axis for axis in range(x.ndim) if axis not in indices]
    shape = (*(x.shape[k] for k in others[:at]), *block, *(x.shape[k] for k in others[at:]))
    if math.prod(shape) and not x.size:
        raise IndexError(f"no index is in range for an array of shape {x.shape}")
    outer, inner = (_merged(x.shape, strides, axes) for axes in (others[:at], others[at:]))
    beside = next((y for y in (x, *indices.values()) if isinstance(y, Handle)), None)
    terms: list[object] = []
    for axis, index in indices.items():
        spread = index[(..., *[None] * len(inner))] if inner else index
        terms += spread, x.shape[axis], strides[axis]
    terms += _whole_axes(outer, len(block) + len(inner), beside) + _whole_axes(inner, 0, beside)
    if mode == "raise" and beside is not None and beside.device.kind != "host":
        _require_in_range(indices, x.shape)
    try:
        result = _read(table, start, terms, mode, device)
    except IndexError:
        _require_in_range(indices, x.shape)  # for its message
        raise
    return result if result.shape == shape else result.reshape(shape)


def indexed(x: Handle, key: object) -> Any:
    """`x[key]` for a key with arrays of integers, by NumPy's rules."""
    items = key if isinstance(key, tuple) else (key,)
    arrays = {
        k: as_integers(item, "indices", IndexError, IndexError)
        for k, item in enumerate(items)
        if not indexing.is_basic_item(item)
    }
    basic = tuple(slice(None) if k in arrays else item for k, item in enumerate(items))
    view = x._view(indexing.select(x._data, basic))
    integers = [k for k, item in enumerate(items) if isinstance(item, int | np.integer)]
    # An item's width is the number of axes that it leaves in the view.
    widths = [int(k not in integers and item is not ...) for k, item in enumerate(items)]
    widths = [view.ndim - sum(widths) if item is ... else n for n, item in zip(widths, items)]
    # The indices' axes stay in place if arrays and integers stand together, and else go first.
    places = sorted([*arrays, *integers])
    at = sum(widths[: places[0]]) if places[-1] - places[0] == len(places) - 1 else 0
    by_axis = {sum(widths[:k]): index for k, index in arrays.items()}
    return gathered(view, by_axis, at, "raise", None)


def _from_lazy(x: Any, index: Any, axis: int, mode: Mode) -> object:
    length = x.shape[axis]
    if mode != "raise":
        index = np.clip(index, 0, length - 1) if mode == "clip" else index % length
    found = x[(slice(None),) * axis + (index.reshape(-1),)]
    return found.reshape(*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])


@of_two_arrays
def take(
    x: Operand,
    indices: Operand,
    /,
    axis: int | None = None,
    *,
    mode: Mode = "raise",
    device: DeviceSpec = None,
) -> object:
    """The elements at `indices` along `axis`, or in the flattened array.

    Under `mode="raise"`, a negative index counts from the end, and one out of range is an
    IndexError: at the call, or for indices on an adapter no later than the next read or
    `synchronize()`. "clip" takes the nearest end, and "wrap" the remainder.
    """
    if current.trace is not None:
        raise TypeError("in a kernel, name the array in kernel(tables=...), and write y[j]")
    if mode not in _MODES:
        raise ValueError(f"unknown mode {mode!r}; use one of {', '.join(map(repr, _MODES))}")
    if isinstance(x, Pair):
        return x._from_words(
            *(take(word, indices, axis, mode=mode, device=device) for word in (x.hi, x.lo))
        )
    array = as_array(x)
    array = array.reshape(-1) if axis is None else array
    index = as_integers(indices, "indices", too_wide=IndexError)
    axis = normalize_axis_index(axis or 0, array.ndim)
    if is_lazy(array):
        return _from_lazy(array, index, axis, mode)
    return gathered(cast("Handle | Bits", array), {axis: index}, axis, mode, device)
