"""Each primitive's LLVM IR, on vectors of bits. A NaN result is any NaN."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpufma.backends.llvm.codegen import softfloat
from gpufma.backends.llvm.codegen.emitter import Kind, Register
from gpufma.backends.llvm.codegen.formats import (
    NEAREST,
    isnan,
    narrow,
    narrowed_sum,
    order,
    power_of_two,
    widen,
)
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT16, FLOAT64, Format, Type, require_format, require_integer
from gpufma.ops import arithmetic, comparisons, integers, logic, selection, signs, to_integer
from gpufma.ops.record import Operation


class Site(NamedTuple):
    """One use of a primitive. The processor already rounds in its mode."""

    source: Type  # of the last operand
    result: Type

    @property
    def fmt(self) -> Format:
        return require_format(self.source)


def _rounded(function: Callable[..., Register]) -> Callable[..., Register]:
    """With over twice the precision, a first rounding never lands where the second one decides."""
    return lambda site, *x: narrow(function(*(widen(each, site.fmt) for each in x)), site.fmt)


def _fused_to_odd(x: Register, y: Register, z: Register) -> Register:
    """Of the two neighbours of an inexact result, one is odd. An exact zero takes the upper one."""
    code, mode, ends = x.code, x.code.mode, []
    for direction in (Rounding.DOWN, Rounding.UP):
        code.round(direction)
        ends.append(code.rounded("fma", x.kind, x, y, z))
    code.round(mode)
    return (ends[0].bits() & 1).differs(0).choose(*ends)


def _fma(site: Site, a: Register, b: Register, c: Register) -> Register:
    code, fmt = a.code, site.fmt
    if code.module.processor.has_fma:
        needs_odd = fmt.width == 16 and code.mode == NEAREST
        x, y, z = (widen(each, fmt) for each in (a, b, c))
        return narrow(
            _fused_to_odd(x, y, z) if needs_odd else code.rounded("fma", x.kind, x, y, z), fmt
        )
    if fmt is FLOAT64:
        soft, lanes = softfloat.fma_function(code.module, code.mode), range(a.kind.lanes)
        return code.vector([code.call(soft, a.lane(k), b.lane(k), c.lane(k)) for k in lanes])
    # bfloat16 has the range of float32, in which a product could underflow.
    x, y, z = (widen(each, fmt, 32 if fmt is FLOAT16 else 64) for each in (a, b, c))
    return narrowed_sum(x * y, z, fmt)


def _convert(site: Site, x: Register) -> Register:
    target = require_format(site.result)
    if isinstance(site.source, Format):
        return narrow(widen(x, site.source, target.width), target)
    signed, doubles = require_integer(site.source).signed, Kind(64, x.kind.lanes, True)
    if x.kind.width == 32:
        return narrow((x if signed else x.resized(64)).cast("sitofp", doubles), target)
    high = (x >> 32).resized(32) if signed else x >> 32
    halves = (half.cast("sitofp", doubles) for half in (high, x & 0xFFFFFFFF))
    return narrowed_sum(next(halves) * power_of_two(32), next(halves), target)


def _shift(leftward: bool, site: Site, x: Register, count: Register) -> Register:
    """LLVM leaves a count beyond the width undefined."""
    last = x.kind.width - 1
    bounded = x.code.intrinsic("umin", count, x.like(last))
    if not leftward and require_integer(site.source).signed:
        return x.shift_signed(bounded)
    return bounded.equals(count).choose(x << bounded if leftward else x >> bounded, 0)


def _integer_less(site: Site, x: Register, y: Register) -> Register:
    return x < y if require_integer(site.source).signed else x.below(y)


def _comparison(test: Callable[[Register, Register], Register]) -> Callable[..., Register]:
    def compare(site: Site, x: Register, y: Register) -> Register:
        if isinstance(site.source, Format):
            x, y = widen(x, site.source), widen(y, site.source)
        return test(x, y)

    return compare


def _extreme(
    prefers: Callable[[Register, Register], Register], site: Site, x: Register, y: Register
) -> Register:
    fmt = site.fmt
    return (prefers(order(x, fmt), order(y, fmt)) & ~isnan(x, fmt) | isnan(y, fmt)).choose(x, y)


def _to_integer(mode: Rounding, site: Site, x: Register) -> Register:
    """LLVM's own would call the C library on some processors."""
    fmt = site.fmt
    magnitude, top = x & fmt.magnitude, fmt.bias + fmt.fraction_bits
    places = x.like(top) - (magnitude >> fmt.fraction_bits).max(fmt.bias).min(top)
    fraction = (x.like(1) << places) - 1
    if mode == NEAREST:
        increment = (fraction >> 1) + (magnitude >> places & 1) & fraction
        reaches_one = magnitude > fmt.one - fmt.min_normal
    else:
        away = {Rounding.DOWN: x < 0, Rounding.UP: x >= 0}.get(mode, x.differs(x))
        increment, reaches_one = away.choose(fraction, 0), away & magnitude.differs(0)
    small = reaches_one.choose(x.like(fmt.one), 0)
    return (magnitude < fmt.one).choose(small, magnitude + increment & ~fraction) | x & fmt.sign


# Each takes a site, and then the operands.
PRIMITIVES: dict[Operation, Callable[..., Register]] = {
    arithmetic.FMA: _fma,
    arithmetic.ADD: _rounded(operator.add),
    arithmetic.SUBTRACT: _rounded(operator.sub),
    arithmetic.MULTIPLY: _rounded(operator.mul),
    arithmetic.DIVIDE: _rounded(operator.truediv),
    arithmetic.SQRT: _rounded(lambda x: x.code.rounded("sqrt", x.kind, x)),
    arithmetic.CONVERT: _convert,
    comparisons.LESS: _comparison(operator.lt),
    comparisons.LESS_EQUAL: _comparison(operator.le),
    comparisons.EQUAL: _comparison(Register.equals),
    comparisons.ISNAN: lambda site, x: isnan(x, site.fmt),
    comparisons.ISFINITE: lambda site, x: (x & site.fmt.magnitude) < site.fmt.infinity,
    integers.ADD: lambda _, x, y: x + y,
    integers.SUBTRACT: lambda _, x, y: x - y,
    integers.MULTIPLY: lambda _, x, y: x * y,
    integers.QUOTIENT: lambda _, x, y: x / y.equals(0).choose(y.like(1), y),
    integers.AND: lambda _, x, y: x & y,
    integers.OR: lambda _, x, y: x | y,
    integers.XOR: lambda _, x, y: x ^ y,
    integers.LEFT_SHIFT: partial(_shift, True),
    integers.RIGHT_SHIFT: partial(_shift, False),
    integers.LESS: _integer_less,
    integers.EQUAL: lambda _, x, y: x.equals(y),
    integers.VIEW: lambda site, x: x.resized(8 * site.result.itemsize),
    logic.AND: lambda _, x, y: x & y,
    logic.OR: lambda _, x, y: x | y,
    logic.XOR: lambda _, x, y: x ^ y,
    logic.NOT: lambda _, x: ~x,
    selection.WHERE: lambda _, mask, x, y: mask.choose(x, y),
    selection.FMIN: partial(_extreme, operator.lt),
    selection.FMAX: partial(_extreme, operator.gt),
    signs.NEGATIVE: lambda site, x: (
        (-x.floats()).bits() if site.fmt.width > 16 else x ^ site.fmt.sign
    ),
    signs.ABS: lambda site, x: x & site.fmt.magnitude,
    signs.COPYSIGN: lambda site, x, y: x & site.fmt.magnitude | y & site.fmt.sign,
    to_integer.CEIL: partial(_to_integer, Rounding.UP),
    to_integer.FLOOR: partial(_to_integer, Rounding.DOWN),
    to_integer.RINT: partial(_to_integer, NEAREST),
    to_integer.TRUNC: partial(_to_integer, Rounding.TOWARD_ZERO),
}
