"""`astype`, which also rounds integers and Python's numbers once, from their exact values."""

from __future__ import annotations

from functools import cache, partial
from types import EllipsisType
from typing import cast

import numpy as np

from gpufma.array.elementwise import kernel_of
from gpufma.array.hints import DTypeLike, Operand, RoundingName, Target, of_one_array
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import EXACT_INTEGERS, fits_float64, is_lazy, python_number, unrounded
from gpufma.array.plugins import LAZY_ARRAYS
from gpufma.array.targets import common_shape, targets_of
from gpufma.core import blocks, scalars
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding, parse_rounding
from gpufma.core.types import FLOAT64, MASK, Format, Type
from gpufma.ir.operators import Operators
from gpufma.ir.pairs import PairType, element_type, type_tree
from gpufma.ir.trees import leaves, rebuild
from gpufma.ir.values import active, current, is_weak
from gpufma.ops.arithmetic import ADD
from gpufma.placement.selection import DeviceSpec

BOX = 1 << 20  # elements


def _of_objects(array: Bits, fmt: Format, mode: Rounding, words: int) -> list[Bits]:
    """The rounded numbers, and if `words` is 2, what they leave."""
    numbers = list(map(python_number, array.ravel().tolist()))
    found = [[scalars.scalar_bits(number, fmt, mode) for number in numbers]]
    if words == 2:
        found.append([scalars.residual_bits(*pair, fmt) for pair in zip(numbers, found[0])])
    return [np.array(bits, fmt.bits).view(fmt.dtype).reshape(array.shape) for bits in found]


def _halves(integers: Bits) -> list[Bits]:
    """Two float64 arrays that add up to 64-bit integers; the first is 0 or the larger."""
    low = integers & 0xFFFFFFFF
    return [(integers - low).astype(np.float64), low.astype(np.float64)]


def _rounded_to_odd(integers: Bits) -> Bits:
    """As float64, with at least 42 bits, from which a narrower format rounds as from all 64."""
    odd = integers & ~integers.dtype.type(0x7FF) | (integers & 0x7FF) + 0x7FF & 0x800
    large = (integers > EXACT_INTEGERS) | (integers < -EXACT_INTEGERS)
    return np.where(large, odd, integers).astype(np.float64)


def _as_floats(array: Bits, target: Type | PairType, mode: Rounding) -> object:
    """What converts to `target` as `array` should."""
    if target is MASK:
        return array != 0
    if array.dtype.kind != "O" and fits_float64(array):
        return array.astype(np.float64)
    if isinstance(target, PairType):
        words = (
            _of_objects(array, target.word, mode, 2) if array.dtype.kind == "O" else _halves(array)
        )
        return target.pair._normalised(words[0], words[1], "host")
    assert isinstance(target, Format)
    if array.dtype.kind == "O":
        return _of_objects(array, target, mode, 1)[0]
    return (
        kernel_of(ADD, mode)(*_halves(array), device="host")
        if target is FLOAT64
        else _rounded_to_odd(array)
    )


def boxes(shape: blocks.Shape) -> list[tuple[slice | EllipsisType, ...]]:
    """Keys of parts whose temporaries take little memory."""
    return [(*box, ...) for box in blocks.boxes(shape, BOX)]


@cache
def _conversion(target: Type | PairType, mode: Rounding) -> BuiltIn:
    return BuiltIn(lambda x: active().convert(x, target, mode))


def _from_exact(
    x: Bits, target: Type | PairType, mode: Rounding, out: object, device: DeviceSpec
) -> object:
    types = type_tree(target)
    if is_lazy(x):
        each = partial(_from_exact, target=target, mode=mode, out=None, device=device)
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
        _conversion(target, mode)(_as_floats(x[key], target, mode), out=part, device=device)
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
    """`x` rounded once to `dtype`. It may also hold integers, Fractions and Decimals."""
    mode = parse_rounding(rounding)
    if current.trace is None and not (isinstance(x, Operators) or is_weak(x)):
        x = cast(Bits, x) if is_lazy(x) else unrounded(x)
        if x.dtype.kind in "iuO":
            return _from_exact(x, element_type(dtype), mode, out, device)
    return _conversion(element_type(dtype, x), mode)._call((x,), {}, out, device)
