"""Reductions. Sums are exact until their one rounding, so no order, chunking or device shows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial

from gpufma.array import axes, labels, masking, operations, reducing
from gpufma.array.axes import Pairing, Places, hashable
from gpufma.array.fused import Options, integer_total
from gpufma.array.hints import Axes, DTypeLike, Operand, RoundingName, of_one_array, of_two_arrays
from gpufma.array.operands import as_array, for_dtype
from gpufma.array.reducing import Prepared, Request
from gpufma.array.segments import checked_offsets, require_last_axis, summed_segments
from gpufma.array.segments import prepare as prepare_segments
from gpufma.core.rounding import Rounding, parse_rounding
from gpufma.core.types import Format
from gpufma.ir.pairs import Pair
from gpufma.ir.values import current, is_weak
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
    array = as_array(x)
    mask = None if where is None else masking.checked_mask(where, array.shape)
    if segments is None:
        assert mask is not None
        return masking.summed(
            array, mask, Options("add", hashable(axis), keepdims, dtype, mode), device
        )
    require_last_axis("sum", array.shape, axis, keepdims)
    of_segments = partial(
        summed_segments,
        offsets=checked_offsets(segments, array.shape[-1]),
        mode=mode,
        device=device,
    )
    if mask is None:
        return of_segments(array, dtype)
    total = of_segments(masking.masked(array, mask, mode, device=device), dtype)
    return operations.where(of_segments(mask, None) > 0, total, 0, device=device)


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
    given = [x, y] if add is None else [x, y, add]
    options = (dtype, parse_rounding(rounding), operator.index(axis), keepdims)
    if segments is not None and current.trace is None:
        require_last_axis("vecdot", shape := as_array(x).shape, axis, keepdims)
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
