"""`astype`, which also rounds integers and Python's numbers once, from their exact values."""

from __future__ import annotations

from functools import cache, partial
from types import EllipsisType
from typing import cast

import numpy as np

from gpufma.array.hints import DTypeLike, Operand, RoundingName, Target, of_one_array
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import is_lazy, python_number, require_to_fit, unrounded
from gpufma.array.plugins import LAZY_ARRAYS
from gpufma.array.targets import common_shape, targets_of
from gpufma.core import blocks, scalars
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding, parse_rounding
from gpufma.core.types import Type, find_type, require_format
from gpufma.ir.operators import Operators
from gpufma.ir.pairs import PairType, element_type, type_tree
from gpufma.ir.trees import leaves, rebuild
from gpufma.ir.values import active, current, is_weak
from gpufma.placement.selection import DeviceSpec

BOX = 1 << 20  # elements


def _of_objects(array: Bits, target: Type, mode: Rounding, words: int) -> list[Bits]:
    """The rounded numbers, and if `words` is 2, what they leave."""
    numbers = list(map(python_number, array.ravel().tolist()))
    found = [[target.bits_of(number, mode) for number in numbers]]
    if words == 2:
        fmt = require_format(target)
        found.append([scalars.residual_bits(*pair, fmt) for pair in zip(numbers, found[0])])
    return [np.array(bits, target.bits).view(target.dtype).reshape(array.shape) for bits in found]


def _widened(array: Bits, target: Type | PairType, mode: Rounding) -> object:
    """Narrow integers or Python's numbers, as what converts to `target` as they should."""
    if array.dtype.kind != "O":
        return array.astype(np.int32)
    if isinstance(target, PairType):
        high, low = _of_objects(array, target.word, mode, 2)
        return target.pair._normalised(high, low, "host")
    return _of_objects(array, target, mode, 1)[0]


def boxes(shape: blocks.Shape) -> list[tuple[slice | EllipsisType, ...]]:
    """Keys of parts whose temporaries take little memory."""
    return [(*box, ...) for box in blocks.boxes(shape, BOX)]


@cache
def _conversion(target: Type | PairType, mode: Rounding) -> BuiltIn:
    return BuiltIn(lambda x: active().convert(x, target, mode))


def _from_other(
    x: Bits, target: Type | PairType, mode: Rounding, out: object, device: DeviceSpec
) -> object:
    types = type_tree(target)
    if is_lazy(x):
        each = partial(_from_other, target=target, mode=mode, out=None, device=device)
        return LAZY_ARRAYS.loaded.by_blocks(each, x, types, out)
    results = (
        [np.empty_like(x, t.dtype) for t in leaves(types)]
        if out is None
        else targets_of(out, types)
    )
    shape = common_shape(results, x.shape)
    if any(np.may_share_memory(x, y) for y in results if isinstance(y, np.ndarray)):
        x = x.copy()
    x = np.broadcast_to(x, shape)
    for key in boxes(shape):
        part = rebuild(types, (result[key] for result in results))
        _conversion(target, mode)(_widened(x[key], target, mode), out=part, device=device)
    return rebuild(types, (result[()] if out is None else result for result in results))


@of_one_array
def astype(
    x: Operand,
    dtype: DTypeLike,
    /,
    *,
    out: Target | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """`x` rounded once to `dtype`. It may also hold narrow integers, Fractions and Decimals.

    Between integers it wraps. From a float to an integer it truncates and saturates, and NaN gives
    0.
    """
    mode = parse_rounding(rounding)
    if current.trace is None and not (isinstance(x, Operators) or is_weak(x)):
        given, x = x, cast(Bits, x) if is_lazy(x) else unrounded(x)
        require_to_fit(given, x, element_type(dtype, x))
        if x.dtype.kind in "iuO" and not find_type(x.dtype):
            return _from_other(x, element_type(dtype), mode, out, device)
    return _conversion(element_type(dtype, x), mode)._call((x,), {}, out, device)
