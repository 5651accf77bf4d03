"""The constructors that are built on `asarray` and `full`. Stored pickles name `asarray` here."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpufma.array import casting, storing
from gpufma.array.array import Array, asarray, empty, full
from gpufma.array.hints import DTypeLike, Operand, ShapeLike
from gpufma.array.operands import as_array, is_lazy, python_number
from gpufma.array.operations import fma
from gpufma.core.scalars import Number
from gpufma.core.types import IntegerType, type_of
from gpufma.ir.trees import leaves
from gpufma.placement.selection import DeviceSpec

__all__ = ["arange", "asarray", "full_like", "ones", "ones_like", "zeros_like"]


def ones(shape: ShapeLike, dtype: DTypeLike = np.float64, device: DeviceSpec = None) -> Array:
    """An Array of 1."""
    return full(shape, 1, dtype, device)


def full_like(
    x: Operand, /, fill_value: Operand, dtype: DTypeLike | None = None, *, device: DeviceSpec = None
) -> Any:
    """An Array of `fill_value`, with the shape of `x`, and by default its type and its device."""
    like = as_array(x)
    dtype, first = like.dtype if dtype is None else dtype, leaves(like)[0]
    if is_lazy(like):
        value = casting.astype(fill_value, dtype, device="host")
        return np.full_like(like, value, dtype=value.dtype)
    return full(
        like.shape,
        fill_value,
        dtype,
        first.device if device is None and isinstance(first, Array) else device,
    )


def zeros_like(x: Operand, /, dtype: DTypeLike | None = None, *, device: DeviceSpec = None) -> Any:
    """As `full_like`, of +0."""
    return full_like(x, 0, dtype, device=device)


def ones_like(x: Operand, /, dtype: DTypeLike | None = None, *, device: DeviceSpec = None) -> Any:
    """As `full_like`, of 1."""
    return full_like(x, 1, dtype, device=device)


def _count(start: Number, stop: Number, step: Number) -> int:
    """With floats it is NumPy's, which comes from a rounded quotient."""
    if not step or not all(isinstance(x, int) or math.isfinite(x) for x in (start, stop, step)):
        raise ValueError(
            f"arange needs finite ends and a step that is not 0, not {start}, {stop}, {step}"
        )
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return max(-((start - stop) // step), 0)
    return max(math.ceil((float(stop) - float(start)) / float(step)), 0)


def arange(
    start: Number,
    /,
    stop: Number | None = None,
    step: Number = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceSpec = None,
) -> Array:
    """`start + i * step` below `stop`, as an Array; from 0 if only one number is given.

    It is int64 if all are integers. Otherwise each element is one `fma` in float64. A `dtype`
    converts those, as `astype` does.
    """
    first, end, step = map(python_number, (0, start, step) if stop is None else (start, stop, step))
    count, is_whole = _count(first, end, step), type(first) is type(end) is type(step) is int
    dtype = (np.int64 if is_whole else np.float64) if dtype is None else dtype
    result: Array = empty(count, dtype, device)
    wide = type_of(np.uint64 if is_whole and max(first, end) > 1 << 63 else np.int64)
    if is_whole and count:
        own = getattr(result, "_type", None)
        for number in (first, first + (count - 1) * step):  # type: ignore[operator]
            (own if isinstance(own, IntegerType) else wide).bits_of(number)
    for begin in range(0, count, casting.BOX):
        i = np.arange(begin, min(begin + casting.BOX, count), dtype=np.uint64)
        if is_whole:
            values = (i * (int(step) % (1 << 64)) + int(first) % (1 << 64)).view(wide.dtype)
        else:
            values = fma(i.astype(np.float64), step, first, device="host")
        storing.store(values, result[begin : begin + casting.BOX])
    return result
