"""Joins arrays, and gives views of them with other axes. No bit changes, unless a type widens."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpufma.array import indexing, labels, storing
from gpufma.array.array import Array, empty
from gpufma.array.call import device_for
from gpufma.array.casting import astype
from gpufma.array.hints import DTypeLike, Operand, ShapeLike, of_one_array
from gpufma.array.operands import Shaped, as_array, is_lazy
from gpufma.backends.memory import arranged
from gpufma.core.binary import Bits
from gpufma.core.blocks import broadcasts_to
from gpufma.core.types import type_of
from gpufma.ir.pairs import Pair, PairType
from gpufma.ir.trees import leaves, rebuild
from gpufma.ops import rules
from gpufma.placement.device import HOST
from gpufma.placement.selection import DeviceSpec


def _viewed(x: Operand, arrange: Callable[[Bits], Bits], device: DeviceSpec) -> object:
    def word(own: Array | Bits) -> object:
        if not isinstance(own, Array):
            return arrange(own)
        own = own if device is None else own.to_device(device)
        own = own.copy() if own._is_scalar else own
        return own._view(arranged(own._data, arrange))

    array = as_array(x)
    return rebuild(array, map(word, leaves(array)))


@of_one_array
def broadcast_to(x: Operand, /, shape: ShapeLike, *, device: DeviceSpec = None) -> object:
    """A read-only view of `x` in `shape`."""
    array, wanted = as_array(x), indexing.stand_in(shape).shape
    if not broadcasts_to(array.shape, wanted):
        raise ValueError(f"shape {array.shape} does not broadcast to shape {wanted}")
    return _viewed(array, lambda whole: np.broadcast_to(whole, wanted), device)


@of_one_array
def permute_dims(
    x: Operand, /, axes: Sequence[int] | None = None, *, device: DeviceSpec = None
) -> object:
    """A view of `x` with its axes in the order `axes`, by default reversed."""
    return _viewed(x, lambda whole: np.transpose(whole, axes), device)


def _common_dtype(arrays: Sequence[Shaped]) -> DTypeLike:
    types = [type_of(leaves(x)[0].dtype) for x in arrays]
    element = rules.selection([None, *types]).result
    pair = next((type(x) for x in arrays if isinstance(x, Pair)), None)
    return PairType(pair, rules.arithmetic(types).result) if pair else element.dtype  # type: ignore[arg-type]


def _joined(arrays: Sequence[Shaped], axis: int, device: DeviceSpec) -> object:
    if not arrays:
        raise ValueError("there must be at least one array to join")
    dtype, first = _common_dtype(arrays), arrays[0].shape
    axis = normalize_axis_index(axis, len(first))
    words = [word for x in arrays for word in leaves(x)]
    if any(map(is_lazy, words)):
        alike = [x if x.dtype == dtype else astype(x, dtype, device=device) for x in arrays]
        return rebuild(alike[0], (np.concatenate(own, axis) for own in zip(*map(leaves, alike))))
    for shape in (x.shape for x in arrays):
        if len(shape) != len(first) or (shape[:axis], shape[axis + 1 :]) != (
            first[:axis],
            first[axis + 1 :],
        ):
            raise ValueError(f"shapes {first} and {shape} cannot be joined along axis {axis}")
    ends = list(itertools.accumulate((x.shape[axis] for x in arrays), initial=0))
    resident = [word for word in words if isinstance(word, Array)]
    place = device_for(resident, device)
    result = empty(
        (*first[:axis], ends[-1], *first[axis + 1 :]), dtype, place if resident else HOST
    )
    for x, begin, end in zip(arrays, ends, ends[1:]):
        storing.store(x, result[(slice(None),) * axis + (slice(begin, end),)])
    return result if resident else rebuild(result, (x._data.view(x.dtype) for x in leaves(result)))


def concatenate(
    arrays: Iterable[Operand], /, axis: int | None = 0, *, device: DeviceSpec = None
) -> Any:
    """The arrays, one after the other along `axis`; flattened first if that is None."""
    given = list(map(as_array, arrays))
    return _joined([x.reshape(-1) for x in given] if axis is None else given, axis or 0, device)


def stack(arrays: Iterable[Operand], /, axis: int = 0, *, device: DeviceSpec = None) -> Any:
    """Arrays of one shape, side by side along a new axis."""
    items = list(arrays)
    labels.require_broadcast_alike(map(labels.axes_of, items))
    given = list(map(as_array, items))
    if len(shapes := {x.shape for x in given}) > 1:
        raise ValueError(
            f"stack needs arrays of one shape, not {' and '.join(map(str, sorted(shapes)))}"
        )
    at = normalize_axis_index(axis, given[0].ndim + 1) if given else 0
    return _joined([x[(slice(None),) * at + (None,)] for x in given], at, device)
