"""`argmax` and `argmin`: the extreme first, and then the least position that holds it."""

from __future__ import annotations

import functools

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpufma.array import reducing
from gpufma.array.hints import Operand, of_one_array
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import Shaped, as_array, is_lazy
from gpufma.array.operations import isnan, minimum, where
from gpufma.array.ramps import SHORT, ramp
from gpufma.core.types import INT32, INT64, MASK
from gpufma.ir.jobs import How
from gpufma.ir.values import Value, current, no_reductions
from gpufma.placement.selection import DeviceSpec

_NOWHERE = INT32.greatest


@BuiltIn
def _position(x: Value, extreme: Value, position: Value) -> Value:
    """If there is a NaN, that is the extreme."""
    holds = x == extreme if x.type is MASK else (x == extreme) | isnan(x)
    return where(holds, position, _NOWHERE if position.type is INT32 else INT64.greatest)


@BuiltIn
def _overall(within: Value, piece: Value, start: Value) -> Value:
    position = within.astype(np.int64) + piece.astype(np.int64) * SHORT + start
    return where(within < _NOWHERE, position, INT64.greatest)


def _first(rows: Shaped, extreme: Shaped, device: DeviceSpec) -> Shaped:
    """Along the last axis. Long rows go in pieces, so that no array holds all their positions."""
    *others, length = rows.shape
    if is_lazy(rows):
        positions = np.cumsum(np.ones_like(rows[(0,) * len(others)], np.int64)) - 1
        return _position.min(rows, extreme, positions, axis=-1, device=device)
    whole, found = length // SHORT * SHORT, []
    for start, stop in (0, whole), (whole, length):
        if start < stop:
            size = min(stop - start, SHORT)
            pieces = rows[..., start:stop].reshape((*others, (stop - start) // size, size))
            within = _position.min(
                pieces, extreme[..., None], ramp(size, rows), axis=-1, device=device
            )
            found.append(
                _overall.min(within, ramp(within.shape[-1], rows), start, axis=-1, device=device)
            )
    return functools.reduce(functools.partial(minimum, device=device), found)


def _of_extreme(
    how: How, x: Operand, axis: int | None, keepdims: bool, device: DeviceSpec
) -> object:
    if current.trace is not None:
        raise no_reductions(f"arg{how}")
    array = as_array(x)
    rows = array.reshape(-1) if axis is None else array
    at = normalize_axis_index(axis or 0, rows.ndim)
    if not rows.shape[at]:
        raise ValueError(f"the arg{how} of no elements is not defined")
    extreme = reducing.aggregate(how, rows, device, how, at, True)
    order = [*range(at), *range(at + 1, rows.ndim), at]
    found = _first(np.transpose(rows, order), np.transpose(extreme, order), device)
    return (
        found.reshape((1,) * array.ndim if axis is None else extreme.shape) if keepdims else found
    )


@of_one_array
def argmax(
    x: Operand, /, axis: int | None = None, *, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """The first position of the greatest element along `axis`, or in the flattened array.

    As in NumPy, a NaN counts as greatest, and the two zeros are equal.
    """
    return _of_extreme("max", x, axis, keepdims, device)


@of_one_array
def argmin(
    x: Operand, /, axis: int | None = None, *, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """As `argmax`, for the least element, or a NaN."""
    return _of_extreme("min", x, axis, keepdims, device)
