"""Double-word operations on pairs of traced words. A plain float has None for its low word.

The algorithms and bounds are those of Joldes, Muller and Popescu; the square root is that of
Lefèvre, Louvet, Muller, Picot and Rideau. Bounds are on the relative error, with u = 2**-precision.

"In range" means that the operands and the result are 0, or lie between 2**(emin + 3 * precision)
and 2**emax: from 2**-54 to 2**127 over float32, and from 2**-863 to 2**1023 over float64.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpufma.algorithms.error_free import fast_two_sum, two_prod, two_sum
from gpufma.array.operations import astype, fma, isfinite, isnan, sqrt, where

Words = tuple[Any, Any]


def normalised(high: Any, low: Any, plain: Any = None) -> Words:
    """The last step of each operation. Error terms know nothing of overflow or of a zero's sign;
    there the result is `plain`, the same operation on the high words alone.
    """
    hi, lo = fast_two_sum(high, low)
    return where(abs(hi) > 0, hi, high if plain is None else plain), where(isfinite(hi), lo, 0)


def add(x: Words, y: Words) -> Words:
    """3u² + 13u³, and 2u² with a plain float, for all results below 2**emax."""
    if x[1] is None:
        x, y = y, x
    high, low = two_sum(x[0], y[0])
    if y[1] is None:
        return normalised(high, x[1] + low)
    tail, tail_error = two_sum(x[1], y[1])
    middle, middle_error = fast_two_sum(high, low + tail)
    return normalised(middle, tail_error + middle_error, where(abs(middle) > 0, middle, high))


def negative(x: Words) -> Words:
    return -x[0], None if x[1] is None else -x[1]


def multiply(x: Words, y: Words) -> Words:
    """5u², and 2u² with a plain float, in range."""
    if x[1] is None:
        x, y = y, x
    high, low = two_prod(x[0], y[0])
    if y[1] is None:
        return normalised(high, fma(x[1], y[0], low))
    return normalised(high, low + fma(x[1], y[0], fma(x[0], y[1], x[1] * y[1])))


def divide(x: Words, y: Words) -> Words:
    """15u² + 56u³, and 3u² by a plain float, in range."""
    x = filled(x)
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


def filled(x: Words) -> Words:
    return x[0], astype(0, x[0].dtype) if x[1] is None else x[1]


def _where(mask: Any, x: Words, y: Words) -> Words:
    return where(mask, x[0], y[0]), where(mask, x[1], y[1])


def _abs(x: Words) -> Words:
    return abs(x[0]), where(x[0] < 0, -x[1], x[1])


def _less(x: Words, y: Words) -> Any:
    return (x[0] < y[0]) | (x[0] == y[0]) & (x[1] < y[1])


def _equal(x: Words, y: Words) -> Any:
    return (x[0] == y[0]) & (x[1] == y[1])


ARITHMETIC: dict[str, Callable[..., Words]] = {
    "add": add,
    "subtract": lambda x, y: add(x, negative(y)),
    "multiply": multiply,
    "divide": divide,
    "sqrt": square_root,
}
# These take both words of every operand.
EXACT: dict[str, Callable[..., Any]] = {
    "copy": lambda x: x,
    "negative": negative,
    "abs": _abs,
    "where": _where,
    "less": _less,
    "less_equal": lambda x, y: _less(x, y) | _equal(x, y),
    "equal": _equal,
    "not_equal": lambda x, y: ~_equal(x, y),
    "isnan": lambda x: isnan(x[0]),
    "isfinite": lambda x: isfinite(x[0]),
}
