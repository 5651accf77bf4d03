"""Reductions. Sums are exact until their one rounding, so no order, chunking or device shows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpufma.array import axes, reducing
from gpufma.array.array import Array
from gpufma.array.axes import Contraction
from gpufma.array.call import DeviceSpec
from gpufma.array.reducing import Argument, Word
from gpufma.core import blocks
from gpufma.core.scalars import Use
from gpufma.core.types import FLOAT64, MASK, parse_rounding
from gpufma.ir.jobs import Extreme


def _over_axes(x: Argument, axis: Any, keepdims: bool) -> Contraction:
    first = x.operands.values[0]
    first = first._data if isinstance(first, Array) else first
    order = blocks.memory_order(first) if hasattr(first, "strides") else range(len(x.shape))
    return axes.over_axes(x.shape, axis, keepdims, order)


def sum(
    x: Any,
    /,
    *,
    axis: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
    rounding: str = "nearest_even",
    device: DeviceSpec = None,
) -> Any:
    """The exact sum, rounded once to `dtype`, which is by default that of `x`."""
    plain = axis is None and not keepdims and dtype is None and device is None
    if plain and (short := reducing.of_short_vectors([x], rounding)) is not None:
        return short
    argument = Argument("sum", x)
    found = _over_axes(argument, axis, keepdims)
    return reducing.exact_sum([argument], None, found, dtype, parse_rounding(rounding), device)


def _products(
    name: str,
    x: Any,
    y: Any,
    add: Any,
    dtype: Any,
    rounding: str,
    device: DeviceSpec,
    *options: Any,
) -> Any:
    plain = add is None and dtype is None and device is None and options in ((), (-1, False))
    if plain and (short := reducing.of_short_vectors([x, y], rounding)) is not None:
        return short
    factors = [Argument(name, x), Argument(name, y)]
    found = getattr(axes, name)([factor.shape for factor in factors], *options)
    addend = None if add is None else Argument(name, add)
    return reducing.exact_sum(factors, addend, found, dtype, parse_rounding(rounding), device)


def vecdot(
    x: Any,
    y: Any,
    /,
    *,
    axis: int = -1,
    keepdims: bool = False,
    add: Any = None,
    dtype: Any = None,
    rounding: str = "nearest_even",
    device: DeviceSpec = None,
) -> Any:
    """The exact `sum(x * y, axis) + add`, rounded once. The other axes broadcast."""
    return _products("vecdot", x, y, add, dtype, rounding, device, axis, keepdims)


def dot(
    x: Any,
    y: Any,
    /,
    *,
    add: Any = None,
    dtype: Any = None,
    rounding: str = "nearest_even",
    device: DeviceSpec = None,
) -> Any:
    """The exact `np.dot(x, y) + add`, rounded once."""
    return _products("dot", x, y, add, dtype, rounding, device)


def matmul(
    x: Any,
    y: Any,
    /,
    *,
    add: Any = None,
    dtype: Any = None,
    rounding: str = "nearest_even",
    device: DeviceSpec = None,
) -> Any:
    """The exact `x @ y + add`, rounded once. `matmul(A, -x, add=b)` is a residual."""
    return _products("matmul", x, y, add, dtype, rounding, device)


def _extreme(name: str, x: Any, axis: Any, keepdims: bool, device: DeviceSpec) -> Any:
    logical, argument = name in ("any", "all"), Argument(name, x)
    if logical and (argument.pair or not argument.types):
        argument = Argument(name, x.hi if argument.pair else x != 0)
    if argument.pair:
        raise TypeError(
            f"gpufma.{name} takes plain floats; for a DoubleWord, pass x.hi or x.astype(np.float64)"
        )
    found = _over_axes(argument, axis, keepdims)
    (word,) = argument.words(found.places[0], FLOAT64, [Use.NEAREST])
    resident = bool(argument.operands.arrays)
    if not found.length:
        if not logical and 0 not in found.result_shape:
            raise ValueError(f"the {name} of no elements is not defined")
        device = device if device is not None or not resident else word.value.device
        word = Word(np.array(name == "all", word.type.bits), word.type, ())
        found = found._replace(shape=(*found.shape[: found.kept], 1))
    return reducing.run(
        Extreme(word.type, MASK if logical else word.type, name in ("max", "any")),
        [word],
        found,
        device,
        resident,
    )


def max(x: Any, /, *, axis: Any = None, keepdims: bool = False, device: DeviceSpec = None) -> Any:
    """The greatest element, with +0 above -0; NaN if there is one."""
    return _extreme("max", x, axis, keepdims, device)


def min(x: Any, /, *, axis: Any = None, keepdims: bool = False, device: DeviceSpec = None) -> Any:
    """The least element, with -0 below +0; NaN if there is one."""
    return _extreme("min", x, axis, keepdims, device)


def any(x: Any, /, *, axis: Any = None, keepdims: bool = False, device: DeviceSpec = None) -> Any:
    """Whether any element is true, or not zero."""
    return _extreme("any", x, axis, keepdims, device)


def all(x: Any, /, *, axis: Any = None, keepdims: bool = False, device: DeviceSpec = None) -> Any:
    """Whether every element is true, or not zero."""
    return _extreme("all", x, axis, keepdims, device)
