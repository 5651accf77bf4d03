"""Reductions. Sums are exact until their one rounding, so no order, chunking or device shows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpufma.array import axes, labels, operations, reducing
from gpufma.array.axes import Pairing, Places, hashable
from gpufma.array.fused import integer_total
from gpufma.array.gather import take
from gpufma.array.grouping import cumsum
from gpufma.array.handle import Handle
from gpufma.array.hints import Axes, DTypeLike, Operand, RoundingName, of_one_array, of_two_arrays
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import as_array, for_dtype, is_lazy
from gpufma.array.reducing import Prepared, Request
from gpufma.array.segments import checked_offsets
from gpufma.array.segments import prepare as prepare_segments
from gpufma.backends.memory import arranged
from gpufma.core import blocks
from gpufma.core.blocks import Shape
from gpufma.core.rounding import Rounding, parse_rounding
from gpufma.core.types import Format, type_of
from gpufma.ir.pairs import Pair
from gpufma.ir.trees import leaves
from gpufma.ir.values import Value, current, is_weak
from gpufma.placement.selection import DeviceSpec


def _prepare_sum(
    request: Request, axis: Axes, keepdims: bool, dtype: DTypeLike | None, mode: Rounding
) -> tuple[Prepared, Sequence[Places]]:
    found, types = reducing.over_axes(request, axis, keepdims), request.arguments[0].types
    if types and not isinstance(types[0], Format):
        return reducing.aggregated(request, found, integer_total(types[0], dtype), 0)
    return reducing.exact_sum(request, found, dtype, mode)


def _prepare_products(
    request: Request,
    pair_up: Callable[..., Pairing],
    dtype: DTypeLike | None,
    mode: Rounding,
    *options: object,
) -> tuple[Prepared, Sequence[Places]]:
    found = pair_up([factor.shape for factor in request.arguments[:2]], *options)
    return reducing.exact_sum(request, found, dtype, mode)


def _truth_of(x: Operand) -> object:
    return x.hi if isinstance(x, Pair) else x != 0 if is_weak(x) else x


def _masked(x: Value, mask: Value, mode: Rounding) -> Value:
    """With the zero that changes no sum in place of what is left out."""
    is_float = isinstance(leaves(x)[0].type, Format)
    return operations.where(mask, x, -0.0 if is_float and mode != Rounding.DOWN else 0)


_MASKED = BuiltIn(_masked, "mode")


def checked_mask(where: object, shape: Shape) -> Any:
    """`where=`, as a mask of that shape."""
    mask = as_array(where)
    if mask.dtype != bool:
        raise TypeError(f"where= must be a mask, such as x > 0, not {mask.dtype}")
    if not blocks.broadcasts_to(mask.shape, shape):
        raise ValueError(
            f"where= has shape {mask.shape}, which does not broadcast to shape {shape}"
        )
    if isinstance(mask, Handle):
        return mask._view(arranged(mask._data, partial(np.broadcast_to, shape=shape)))
    return np.broadcast_to(mask, shape)


def _require_last_axis(name: str, shape: Shape, axis: Axes, keepdims: bool) -> None:
    if not shape or keepdims or axis not in (None, -1, len(shape) - 1):
        raise ValueError(
            f"{name} with segments= needs an array, sums along its last axis, and takes no keepdims"
        )


def _in_segments(
    x: Any, given: object, dtype: DTypeLike | None, mode: Rounding, device: DeviceSpec
) -> Any:
    offsets = checked_offsets(given, x.shape[-1])
    if isinstance(x, Pair) or is_lazy(x) or isinstance(type_of(x.dtype), Format):
        return reducing.run("sum", prepare_segments, [x, offsets], device, 1, dtype, mode)
    # Integers wrap, so the differences of their prefixes are exact.
    prefixes = cumsum(x, -1, dtype=dtype, device=device)
    if not x.shape[-1]:
        prefixes = sum(x, axis=-1, keepdims=True, dtype=dtype, device=device)
    before = take(prefixes, _LAST(offsets, device=device), -1, mode="clip", device=device)
    before = _UNLESS_FIRST(offsets, before, device=device)
    return operations.subtract(before[..., 1:], before[..., :-1], device=device)


_LAST = BuiltIn(lambda offset: offset.astype(np.int64) - 1)
_UNLESS_FIRST = BuiltIn(lambda offset, prefix: operations.where(offset > 0, prefix, 0))


@of_one_array
def sum(
    x: Operand,
    /,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    where: Operand | None = None,
    segments: Operand | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The exact sum of the elements along `axis`, or of all, rounded once to `dtype`.

    That is by default the format of `x`, and may be a `DoubleWord`. No partial sum overflows or
    rounds. The sum of no elements is +0. Integers and masks add up in 64 bits, and wrap.

    Only elements count where the mask `where` is true. `segments` holds offsets into the last axis,
    like a CSR matrix's `indptr`, and gives a sum for each two neighbours.
    """
    mode, x = parse_rounding(rounding), for_dtype(x, dtype)
    if current.trace is not None or (where is None and segments is None):
        return reducing.run("sum", _prepare_sum, [x], device, hashable(axis), keepdims, dtype, mode)
    labels.require_broadcast_alike(map(labels.axes_of, (x, where)))
    x = array = as_array(x)
    shape = array.shape
    mask = None if where is None else checked_mask(where, shape)
    if segments is None:
        options = {"axis": axis, "keepdims": keepdims, "device": device}
        total = _MASKED.sum(x, mask, mode, dtype=dtype, rounding=rounding, **options)  # type: ignore[arg-type]
        has_terms = any(mask, **options)  # type: ignore[call-overload]
    else:
        _require_last_axis("sum", shape, axis, keepdims)
        if mask is None:
            return _in_segments(x, segments, dtype, mode, device)
        total = _in_segments(_MASKED(x, mask, mode, device=device), segments, dtype, mode, device)
        has_terms = _in_segments(mask, segments, None, mode, device) > 0
    return operations.where(has_terms, total, 0, device=device)


@of_two_arrays
def vecdot(
    x: Operand,
    y: Operand,
    /,
    *,
    axis: int = -1,
    keepdims: bool = False,
    add: Operand | None = None,
    dtype: DTypeLike | None = None,
    segments: Operand | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The exact `sum(x * y, axis) + add`, rounded once. The other axes broadcast.

    With `segments` as in `sum`, `vecdot(data, x[indices], segments=indptr)` is a sparse product.
    """
    given, options = (
        [x, y] if add is None else [x, y, add],
        (dtype, parse_rounding(rounding), operator.index(axis), keepdims),
    )
    if segments is not None and current.trace is None:
        _require_last_axis("vecdot", shape := as_array(x).shape, axis, keepdims)
        given.append(checked_offsets(segments, shape[-1]))
        return reducing.run("vecdot", prepare_segments, given, device, 2, *options[:2])
    return reducing.run("vecdot", _prepare_products, given, device, axes.vecdot, *options)


@of_two_arrays
def dot(
    x: Operand,
    y: Operand,
    /,
    *,
    add: Operand | None = None,
    dtype: DTypeLike | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The exact `np.dot(x, y) + add`, rounded once."""
    given = [x, y] if add is None else [x, y, add]
    return reducing.run(
        "dot", _prepare_products, given, device, axes.dot, dtype, parse_rounding(rounding)
    )


@of_two_arrays
def matmul(
    x: Operand,
    y: Operand,
    /,
    *,
    add: Operand | None = None,
    dtype: DTypeLike | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The exact `x @ y + add`, rounded once. `matmul(A, -x, add=b)` is a residual."""
    given = [x, y] if add is None else [x, y, add]
    return reducing.run(
        "matmul", _prepare_products, given, device, axes.matmul, dtype, parse_rounding(rounding)
    )


@of_one_array
def max(
    x: Operand, /, *, axis: Axes = None, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """The greatest element, with +0 above -0; NaN if there is one."""
    return reducing.aggregate("max", x, device, "max", axis, keepdims)


@of_one_array
def min(
    x: Operand, /, *, axis: Axes = None, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """The least element, with -0 below +0; NaN if there is one."""
    return reducing.aggregate("min", x, device, "min", axis, keepdims)


@of_one_array
def any(
    x: Operand, /, *, axis: Axes = None, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """Whether any element is true, or not zero."""
    return reducing.aggregate("any", _truth_of(x), device, "max", axis, keepdims)


@of_one_array
def all(
    x: Operand, /, *, axis: Axes = None, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """Whether every element is true, or not zero."""
    return reducing.aggregate("all", _truth_of(x), device, "min", axis, keepdims)


@of_one_array
def count_nonzero(
    x: Operand, /, axis: Axes = None, *, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """How many elements are true, or not zero, in int64."""
    return reducing.aggregate("count_nonzero", _truth_of(x), device, "add", axis, keepdims)
