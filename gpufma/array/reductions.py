"""Reductions. Sums are exact until their one rounding, so no order, chunking or device shows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from gpufma.array import axes, reducing
from gpufma.array.axes import Pairing, Places
from gpufma.array.handle import Handle
from gpufma.array.hints import Axes, DTypeLike, Operand, RoundingName, of_one_array, of_two_arrays
from gpufma.array.reducing import Launch, Prepared, Request
from gpufma.core import blocks
from gpufma.core.rounding import Rounding, parse_rounding
from gpufma.core.scalars import Use
from gpufma.core.types import FLOAT64, MASK
from gpufma.ir.jobs import Extreme
from gpufma.ir.pairs import Pair
from gpufma.ir.program import identity
from gpufma.ir.tracing import trace_function
from gpufma.ir.values import is_weak
from gpufma.placement.selection import DeviceSpec


def _hashable(axis: Axes) -> int | tuple[int, ...] | None:
    if axis is None or type(axis) is int:
        return axis
    return tuple(map(operator.index, np.atleast_1d(axis)))


def _over_axes(request: Request, axis: Axes, keepdims: bool) -> Pairing:
    shape, first = request.arguments[0].shape, request.operands.values[0]
    strides = getattr(first._data if isinstance(first, Handle) else first, "strides", None)
    order = range(len(shape)) if strides is None else blocks.memory_order(strides)
    return axes.over_axes(shape, axis, keepdims, order)


def _prepare_sum(
    request: Request, axis: Axes, keepdims: bool, dtype: DTypeLike | None, mode: Rounding
) -> tuple[Prepared, Sequence[Places]]:
    return reducing.exact_sum(request, _over_axes(request, axis, keepdims), dtype, mode)


def _prepare_products(
    request: Request,
    pair_up: Callable[..., Pairing],
    dtype: DTypeLike | None,
    mode: Rounding,
    *options: object,
) -> tuple[Prepared, Sequence[Places]]:
    found = pair_up([factor.shape for factor in request.arguments[:2]], *options)
    return reducing.exact_sum(request, found, dtype, mode)


def _prepare_extreme(
    request: Request, axis: Axes, keepdims: bool, greatest: bool, logical: bool
) -> tuple[Prepared, Sequence[Places]]:
    (argument,), name = request.arguments, request.name
    if argument.pair:
        raise TypeError(
            f"gpufma.{name} takes plain floats; for a DoubleWord, pass x.hi or x.astype(np.float64)"
        )
    found = _over_axes(request, axis, keepdims)
    (word,) = argument.words(found.places[0], FLOAT64, [Use.NEAREST])
    if not found.length:
        if not logical and 0 not in found.result_shape:
            raise ValueError(f"the {name} of no elements is not defined")
        word, found = reducing.constant(word.type, not greatest), found.of_one_term()
    program = identity(word.type)
    if logical and word.type is not MASK:
        program = trace_function(lambda x: x != 0, [word.type]).program
    return Launch(Extreme(program, greatest), [word], found, request), found.places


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
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The exact sum of the elements along `axis`, or of all, rounded once to `dtype`.

    That is by default the format of `x`, and may be a `DoubleWord`. No partial sum overflows or
    rounds. The sum of no elements is +0.
    """
    return reducing.run(
        "sum", _prepare_sum, [x], device, _hashable(axis), keepdims, dtype, parse_rounding(rounding)
    )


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
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The exact `sum(x * y, axis) + add`, rounded once. The other axes broadcast."""
    given, options = (
        [x, y] if add is None else [x, y, add],
        (dtype, parse_rounding(rounding), operator.index(axis), keepdims),
    )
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
    return reducing.run(
        "max", _prepare_extreme, [x], device, _hashable(axis), keepdims, True, False
    )


@of_one_array
def min(
    x: Operand, /, *, axis: Axes = None, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """The least element, with -0 below +0; NaN if there is one."""
    return reducing.run(
        "min", _prepare_extreme, [x], device, _hashable(axis), keepdims, False, False
    )


@of_one_array
def any(
    x: Operand, /, *, axis: Axes = None, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """Whether any element is true, or not zero."""
    return reducing.run(
        "any", _prepare_extreme, [_truth_of(x)], device, _hashable(axis), keepdims, True, True
    )


@of_one_array
def all(
    x: Operand, /, *, axis: Axes = None, keepdims: bool = False, device: DeviceSpec = None
) -> object:
    """Whether every element is true, or not zero."""
    return reducing.run(
        "all", _prepare_extreme, [_truth_of(x)], device, _hashable(axis), keepdims, False, True
    )
