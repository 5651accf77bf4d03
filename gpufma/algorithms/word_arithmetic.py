"""Double-word operations on pairs of traced words.

The algorithms and bounds are those of Joldes, Muller and Popescu; the square root is that of
Lefèvre, Louvet, Muller, Picot and Rideau. Bounds are on the relative error, with u = 2**-precision.

"In range" means that the operands and the result are 0, or lie between 2**(emin + 3 * precision)
and 2**emax: from 2**-54 to 2**127 over float32, and from 2**-863 to 2**1023 over float64.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from gpufma.array.operations import (
    fast_two_sum,
    fma,
    isfinite,
    isnan,
    sqrt,
    two_prod,
    two_sum,
    where,
)
from gpufma.ir.values import Value, active
from gpufma.ops import arithmetic, comparisons, selection, signs
from gpufma.ops.record import Operation

Words: TypeAlias = tuple[Value, Value]
# In this, a plain float has None for its low word.
Mixed: TypeAlias = tuple[Value, Value | None]


def normalised(high: Value, low: Value, plain: Value | None = None) -> Words:
    """The last step of each operation. Error terms know nothing of overflow or of a zero's sign;
    there the result is `plain`, the same operation on the high words alone.
    """
    hi, lo = fast_two_sum(high, low)
    return where(abs(hi) > 0, hi, high if plain is None else plain), where(isfinite(hi), lo, 0)


def _pair_first(x: Mixed, y: Mixed) -> tuple[Words, Mixed]:
    return (filled(y), x) if x[1] is None else (filled(x), y)


def add(first: Mixed, second: Mixed) -> Words:
    """3u² + 13u³, and 2u² with a plain float, for all results below 2**emax."""
    x, y = _pair_first(first, second)
    high, low = two_sum(x[0], y[0])
    if y[1] is None:
        return normalised(high, x[1] + low)
    tail, tail_error = two_sum(x[1], y[1])
    middle, middle_error = fast_two_sum(high, low + tail)
    return normalised(middle, tail_error + middle_error, where(abs(middle) > 0, middle, high))


def negative(x: Mixed) -> Mixed:
    return -x[0], None if x[1] is None else -x[1]


def multiply(first: Mixed, second: Mixed) -> Words:
    """5u², and 2u² with a plain float, in range."""
    x, y = _pair_first(first, second)
    high, low = two_prod(x[0], y[0])
    if y[1] is None:
        return normalised(high, fma(x[1], y[0], low))
    return normalised(high, low + fma(x[1], y[0], fma(x[0], y[1], x[1] * y[1])))


def divide(dividend: Mixed, y: Mixed) -> Words:
    """15u² + 56u³, and 3u² by a plain float, in range."""
    x = filled(dividend)
    quotient = x[0] / y[0]
    if y[1] is None:
        return normalised(quotient, (fma(-quotient, y[0], x[0]) + x[1]) / y[0])
    high, low = two_prod(y[0], quotient)
    high, carried = fast_two_sum(high, y[1] * quotient)
    high, low = fast_two_sum(high, carried + low)
    return normalised(quotient, ((x[0] - high) + (x[1] - low)) / y[0])


def square_root(x: Words) -> Words:
    """25u²/8, in range."""
    root = sqrt(x[0])
    return normalised(root, (x[1] + fma(-root, root, x[0])) / (root + root))


def filled(x: Mixed) -> Words:
    return x[0], active().typed(0, x[0].type) if x[1] is None else x[1]


def _where(mask: Value, x: Words, y: Words) -> Words:
    return where(mask, x[0], y[0]), where(mask, x[1], y[1])


def _abs(x: Words) -> Words:
    return abs(x[0]), where(x[0] < 0, -x[1], x[1])


def _less(x: Words, y: Words) -> Value:
    return (x[0] < y[0]) | (x[0] == y[0]) & (x[1] < y[1])


def _equal(x: Words, y: Words) -> Value:
    return (x[0] == y[0]) & (x[1] == y[1])


ARITHMETIC: dict[Operation, Callable[..., Words]] = {
    arithmetic.ADD: add,
    arithmetic.SUBTRACT: lambda x, y: add(x, negative(y)),
    arithmetic.MULTIPLY: multiply,
    arithmetic.DIVIDE: divide,
    arithmetic.SQRT: square_root,
}
# These take both words of every operand.
EXACT: dict[Operation, Callable[..., Words | Value]] = {
    signs.NEGATIVE: lambda x: filled(negative(x)),
    signs.ABS: _abs,
    selection.WHERE: _where,
    comparisons.LESS: _less,
    comparisons.LESS_EQUAL: lambda x, y: _less(x, y) | _equal(x, y),
    comparisons.EQUAL: _equal,
    comparisons.ISNAN: lambda x: isnan(x[0]),
    comparisons.ISFINITE: lambda x: isfinite(x[0]),
}
