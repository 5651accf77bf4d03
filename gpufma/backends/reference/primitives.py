"""Each primitive's NumPy code. It works on vectors of bits, of one length or of length 1."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpufma.backends.reference import exact, integer
from gpufma.backends.reference.floats import floating
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT32, FLOAT64, Format, Type, require_format
from gpufma.ops import arithmetic, comparisons, logic, selection, signs, to_integer
from gpufma.ops.record import Operation

Function: TypeAlias = Callable[..., Bits]


class Site(NamedTuple):
    """One use of a primitive."""

    op: Operation
    source: Type  # of the last operand
    result: Type
    rounding: Rounding
    ieee: bool  # whether the processor's floats may be used


def _rounded(on_integers: Function) -> Callable[[Site], Function]:
    """`on_integers` takes operands of one length, the format and the rounding."""

    def function(site: Site) -> Function:
        fmt, mode = require_format(site.result), site.rounding
        fast = floating.arithmetic(site.op, fmt, mode) if site.ieee else None
        return fast or integer.broadcasting(on_integers, fmt, mode)

    return function


def _exact(on_bits: Function, ufunc: np.ufunc | None = None) -> Callable[[Site], Function]:
    """`on_bits` takes the operands and the last one's type. `ufunc` does the same in one pass."""

    def function(site: Site) -> Function:
        if ufunc and site.ieee and site.source in (FLOAT32, FLOAT64):
            return floating.exactly(ufunc, require_format(site.source), site.result is site.source)
        return lambda *operands: on_bits(*operands, site.source)

    return function


def _conversion(site: Site) -> Function:
    source, target, mode = site.source, require_format(site.result), site.rounding
    if not isinstance(source, Format):
        from_float64 = _conversion(site._replace(source=FLOAT64))
        return lambda x: from_float64(x.astype(np.float64).view(np.uint64))
    if source is target:
        return np.copy if site.ieee else lambda x: exact.canonical(x.copy(), target)
    if site.ieee:
        return lambda x: floating.narrow(floating.widen(x, source), target, mode)
    return lambda x: integer.convert(x, source, target, mode)


PRIMITIVES: dict[Operation, Callable[[Site], Function]] = {
    arithmetic.FMA: _rounded(integer.fma),
    arithmetic.ADD: _rounded(partial(integer.add, integer.fma)),
    arithmetic.SUBTRACT: _rounded(partial(integer.subtract, integer.fma)),
    arithmetic.MULTIPLY: _rounded(partial(integer.multiply, integer.fma)),
    arithmetic.DIVIDE: _rounded(integer.divide),
    arithmetic.SQRT: _rounded(integer.sqrt),
    arithmetic.CONVERT: _conversion,
    comparisons.LESS: _exact(partial(exact.compare, np.less), np.less),
    comparisons.LESS_EQUAL: _exact(partial(exact.compare, np.less_equal), np.less_equal),
    comparisons.EQUAL: _exact(exact.equal, np.equal),
    comparisons.ISNAN: _exact(exact.isnan, np.isnan),
    comparisons.ISFINITE: _exact(lambda x, fmt: x & fmt.magnitude < fmt.infinity, np.isfinite),
    logic.AND: _exact(lambda x, y, _: x & y),
    logic.OR: _exact(lambda x, y, _: x | y),
    logic.XOR: _exact(lambda x, y, _: x ^ y),
    logic.NOT: _exact(lambda x, _: ~x),
    selection.WHERE: _exact(lambda mask, x, y, _: integer.choose(mask, x, y)),
    selection.FMIN: _exact(partial(exact.extreme, np.less)),
    selection.FMAX: _exact(partial(exact.extreme, np.greater)),
    signs.NEGATIVE: _exact(lambda x, fmt: x ^ fmt.sign),
    signs.ABS: _exact(lambda x, fmt: x & fmt.magnitude),
    signs.COPYSIGN: _exact(lambda x, y, fmt: x & fmt.magnitude | y & fmt.sign),
    to_integer.CEIL: _exact(partial(exact.to_integer, Rounding.UP), np.ceil),
    to_integer.TRUNC: _exact(partial(exact.to_integer, Rounding.TOWARD_ZERO), np.trunc),
    to_integer.FLOOR: _exact(partial(exact.to_integer, Rounding.DOWN), np.floor),
    to_integer.RINT: _exact(partial(exact.to_integer, Rounding.NEAREST_EVEN), np.rint),
}
