"""Each primitive's NumPy code. It works on vectors of bits, of one length or of length 1."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpufma.backends.reference import exact, integer
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import Format, Type, require_format
from gpufma.ops import arithmetic, comparisons, integers, logic, selection, signs, to_integer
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
    return lambda x: integer.from_integer(x.view(source.dtype), target, mode)


def _of_integers(ufunc: np.ufunc) -> Callable[[Site], Function]:
    return lambda site: (
        lambda *x: ufunc(*(each.view(site.source.dtype) for each in x)).view(site.result.bits)
    )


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
    integers.ADD: _of_integers(np.add),
    integers.SUBTRACT: _of_integers(np.subtract),
    integers.MULTIPLY: _of_integers(np.multiply),
    integers.QUOTIENT: _exact(lambda x, y, _: x // np.maximum(y, 1)),
    integers.AND: _of_integers(np.bitwise_and),
    integers.OR: _of_integers(np.bitwise_or),
    integers.XOR: _of_integers(np.bitwise_xor),
    integers.LEFT_SHIFT: _of_integers(np.left_shift),
    integers.RIGHT_SHIFT: _of_integers(np.right_shift),
    integers.LESS: _of_integers(np.less),
    integers.EQUAL: _of_integers(np.equal),
    integers.VIEW: lambda site: lambda x: x.astype(site.result.bits),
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
