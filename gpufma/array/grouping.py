"""`cumsum` and `bincount`: many exact sums of one array's elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpufma.array import call, labels, plugins, reducing
from gpufma.array.casting import astype
from gpufma.array.fused import integer_total
from gpufma.array.gather import as_integers
from gpufma.array.handle import Handle
from gpufma.array.hints import DTypeLike, Operand, RoundingName, of_one_array
from gpufma.array.operands import Operands, Shaped, as_array, for_dtype, is_lazy
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.rounding import Rounding, parse_rounding
from gpufma.core.types import Format, Type, require_format, require_integer, type_of, unsigned
from gpufma.ir.jobs import Binned, Reduction, Scan, Sum
from gpufma.ir.pairs import Pair, PairType, element_type
from gpufma.ir.program import identity
from gpufma.ir.values import current, no_reductions
from gpufma.placement.device import HOST
from gpufma.placement.selection import DeviceSpec

MAX_GROUPS = 1 << 28


def _plain(name: str, x: object) -> Shaped:
    if current.trace is not None:
        raise no_reductions(name)
    if isinstance(x, Pair):
        raise TypeError(
            f"gpufma.{name} takes plain numbers; for a DoubleWord, pass x.astype(np.float64)"
        )
    return as_array(x)


def _float_total(element: Type, dtype: DTypeLike | None, mode: Rounding) -> Sum:
    fmt = require_format(element)
    target = fmt if dtype is None else element_type(dtype)
    if isinstance(target, PairType):
        raise TypeError("these sums have one word each; pass a plain dtype")
    return Sum(identity(fmt), ((0,),), (), require_format(target), mode)


def _run(job: Scan | Binned, arrays: Sequence[object], shape: Shape, spec: DeviceSpec) -> Shaped:
    """With no terms, the result is all zeros."""
    operands, element = Operands(arrays), job.result
    device = call.device_for(operands.arrays, spec)
    home = device if device and operands.arrays else HOST
    views = [call.reader(x, home)(x) if isinstance(x, Handle) else x for x in operands.values]
    output = home._backend.empty(shape, element)
    if views[0].size:
        call.prepare(device, job, views, [output])(views, [output])
    elif output.size:
        home._backend.copy(np.zeros((), element.bits), output)
    if operands.arrays:
        return type(operands.arrays[0])(output, element, home)
    return cast(Bits, output).view(element.dtype)


@of_one_array
def cumsum(
    x: Operand,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """Every prefix along `axis`, or of the flattened array: each the exact sum, rounded once.

    Integers and masks add up as in `sum`. The time is linear, whatever the data.
    """
    array, mode = _plain("cumsum", for_dtype(x, dtype)), parse_rounding(rounding)
    array = array.reshape(-1) if axis is None or not array.ndim else array
    at, shape = normalize_axis_index(axis or 0, array.ndim), array.shape
    element = type_of(array.dtype)
    is_float = isinstance(element, Format)
    total: Reduction = (
        _float_total(element, dtype, mode) if is_float else integer_total(element, dtype)
    )
    if is_lazy(array):
        return plugins.LAZY_ARRAYS.loaded.scan(Scan(total), array, at, device)
    three = math.prod(shape[:at]), shape[at], math.prod(shape[at + 1 :])
    return _run(Scan(total), [array.reshape(three)], three, device).reshape(shape)


def _group_count(keys: Any, minlength: int, device: DeviceSpec) -> int:
    """As unsigned, a negative key is above every other, so one pass finds both faults."""
    element = require_integer(type_of(keys.dtype))
    bits = (
        unsigned(element).dtype if keys.dtype.isnative else unsigned(element).dtype.newbyteorder()
    )
    greatest = int(reducing.aggregate("max", keys.view(bits), device, "max")) if keys.size else -1
    if greatest > element.greatest:
        raise ValueError(
            f"bincount takes no negative key, and one is {greatest - (1 << element.width)}"
        )
    if greatest >= MAX_GROUPS:
        raise ValueError(
            f"the key {greatest:,} is too large: the result has an element for each key up to the "
            f"greatest, and at most {MAX_GROUPS:,}; number the groups from 0 first"
        )
    return max(greatest + 1, minlength)


@of_one_array
def bincount(
    indices: Operand,
    /,
    weights: Operand | None = None,
    minlength: int = 0,
    *,
    dtype: DTypeLike | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """For each key from 0 to the greatest, the exact sum of its `weights`, rounded once.

    That has their format, or `dtype`; a key with no weight has +0. Without weights, the keys are
    counted, in int64. The call waits for the greatest key, which gives the result's length.
    """
    labels.require_broadcast_alike(map(labels.axes_of, (indices, weights)))
    terms = [] if weights is None else [_plain("bincount", weights)]
    if getattr(indices, "dtype", None) == np.dtype(bool):
        indices = astype(indices, np.int32, device=device)
    keys = _plain("bincount", as_integers(indices, "the keys of bincount"))
    mode = parse_rounding(rounding)
    if not 0 <= (minlength := operator.index(minlength)) <= MAX_GROUPS:
        raise ValueError(f"minlength must be from 0 to {MAX_GROUPS:,}, not {minlength:,}")
    if keys.ndim != 1 or any(x.shape != keys.shape for x in terms):
        shapes = " and ".join(str(x.shape) for x in (keys, *terms))
        raise ValueError(
            f"bincount needs a vector of keys, and weights of that shape, not {shapes}"
        )
    if dtype is not None and not terms:
        raise TypeError("without weights, bincount counts in int64; convert its result")
    total = _float_total(type_of(terms[0].dtype), dtype, mode) if terms else None
    job = Binned(require_integer(type_of(keys.dtype)), total)
    if any(map(is_lazy, (keys, *terms))):
        return plugins.LAZY_ARRAYS.loaded.bins(job, [*terms, keys], minlength, device)
    return _run(job, [*terms, keys], (_group_count(keys, minlength, device),), device)
