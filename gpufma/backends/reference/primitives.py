"""Each primitive's NumPy code. It works on vectors of bits, of one length or of length 1."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpufma.backends.reference import exact, integer
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64, Format, Type, require_format
from gpufma.ops import arithmetic, comparisons, logic, selection, signs, to_integer
from gpufma.ops.record import Operation

Function: TypeAlias = Callable[..., Bits]


class Site(NamedTuple):
    """One use of a primitive."""

    source: Type  # of the last operand
    result: Type
    rounding: Rounding


def _rounded(function: Function) -> Callable[[Site], Function]:
    """`function` takes operands of one length, the format and the rounding."""
    return lambda site: lambda *x: function(*np.broadcast_arrays(*x), site.result, site.rounding)


def _exact(function: Function) -> Callable[[Site], Function]:
    """`function` takes the operands and the last one's type."""
    return lambda site: lambda *x: function(*x, site.source)


def _conversion(site: Site) -> Function:
    source, target, mode = site.source, require_format(site.result), site.rounding
    if isinstance(source, Format):
        return lambda x: integer.convert(x, source, target, mode)
    return lambda x: integer.convert(x.astype(np.float64).view(np.uint64), FLOAT64, target, mode)


PRIMITIVES: dict[Operation, Callable[[Site], Function]] = {
    arithmetic.FMA: _rounded(integer.fma),
    arithmetic.ADD: _rounded(integer.add),
    arithmetic.SUBTRACT: _rounded(integer.subtract),
    arithmetic.MULTIPLY: _rounded(integer.multiply),
    arithmetic.DIVIDE: _rounded(integer.divide),
    arithmetic.SQRT: _rounded(integer.sqrt),
    arithmetic.CONVERT: _conversion,
    comparisons.LESS: _exact(partial(exact.compare, np.less)),
    comparisons.LESS_EQUAL: _exact(partial(exact.compare, np.less_equal)),
    comparisons.EQUAL: _exact(exact.equal),
    comparisons.ISNAN: _exact(exact.isnan),
    comparisons.ISFINITE: _exact(lambda x, fmt: x & fmt.magnitude < fmt.infinity),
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
    to_integer.CEIL: _exact(partial(exact.to_integer, Rounding.UP)),
    to_integer.TRUNC: _exact(partial(exact.to_integer, Rounding.TOWARD_ZERO)),
    to_integer.FLOOR: _exact(partial(exact.to_integer, Rounding.DOWN)),
    to_integer.RINT: _exact(partial(exact.to_integer, Rounding.NEAREST_EVEN)),
}
