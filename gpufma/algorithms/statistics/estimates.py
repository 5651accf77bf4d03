"""Statistics from a few float64 words of each sum, with bounds that settle nearly all roundings.

Each word is what the ones before leave of the exact sum, rounded. So what they all leave is at most
2**-52 of the last one. Both ends of an interval are rounded; where they differ, the row is in
doubt. So is one whose sums are near the ends of the range, where the bounds below do not hold.

The host does this, whichever device has summed: the call waits for the doubts in any case, and most
adapters would have to emulate these steps.
"""

from __future__ import annotations

import numpy as np

from gpufma.algorithms.double_word import DoubleWord
from gpufma.algorithms.statistics.moments import Rows, Statistic
from gpufma.array.casting import astype
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import Shaped
from gpufma.array.operations import fma, isnan, negative, sqrt, two_sum, where
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64
from gpufma.ir.values import Value, active

_LEAST, _GREATEST = 2.0**-700, 2.0**700
# The mean of n terms is a tie, or exact, about once in n. Only a last word of 0 can show that.
_OFTEN_EXACT = 256


def _verdict(
    statistic: Statistic, ends: list[DoubleWord], first: Value, plain: Value
) -> tuple[Value, Value]:
    """`first` is a first word. Where that is 0 or NaN, the result is `plain`."""
    fmt = statistic.result
    low, high = (active().convert(end, fmt, statistic.rounding) for end in ends)
    is_plain = (first == 0) | isnan(first)
    in_range = (abs(first) > _LEAST) & (abs(first) < _GREATEST)
    return where(is_plain, astype(plain, fmt.dtype), high), ~(is_plain | in_range & (low == high))


def _mean(statistic: Statistic, count: Value, *negated: Value) -> tuple[Value, Value]:
    """Remainders of quotients are exact, so the mean is `quotient + low` unless something is
    `lost`.
    """
    n, (high, *others) = astype(count, np.float64), [-word for word in negated]
    quotient = high / n
    rest, lost = two_sum(fma(-quotient, n, high), others[0] if others else 0)
    low = rest / n
    unknown = abs(others[1]) if len(others) > 1 else abs(negated[-1]) * 2.0**-52
    lost = abs(lost) + abs(fma(-low, n, rest)) + unknown
    # The last part covers the roundings of low - reach and of low + reach, and any underflow.
    reach = where(lost == 0, 0, 2 * lost / n + (abs(low) * 2.0**-51 + 2.0**-1000))
    ends = [DoubleWord(*two_sum(quotient, end)) for end in (low - reach, low + reach)]
    return _verdict(statistic, ends, high, quotient)


def _spread(statistic: Statistic, count: Value, *negated: Value) -> tuple[Value, Value]:
    """The square of the sum is at most n times the sum of squares, Q. So the words and the five
    operations on double words err by less than 2**-99 n Q in all, and the root by less than that
    margin again. The first word of Q is rounded up, so it is 0 only if every term is.
    """
    words = [-word for word in negated]
    if statistic.name == "norm":
        first, value = words[0], DoubleWord(*two_sum(words[0], words[1] if len(words) > 1 else 0))
        reach, plain = first * (2.0**-97 if len(words) > 1 else 2.0**-50), first
    else:
        n, first = astype(count, np.float64), words[2]
        total, squares = (DoubleWord(*two_sum(*words[k : k + 2])) for k in (0, 2))
        divisor = n * where(n > int(statistic.ddof), n - int(statistic.ddof), 0)
        value = (squares * n - total * total) / divisor
        reach, plain = first * n / divisor * 2.0**-97, first / divisor
    ends = [value - reach, value + reach]
    return _verdict(
        statistic, ends if statistic.name == "var" else list(map(sqrt, ends)), first, plain
    )


_MEAN, _SPREAD = BuiltIn(_mean, "statistic"), BuiltIn(_spread, "statistic")


def _negated_words(rows: Rows, power: int, count: int, first: Rounding) -> list[Bits]:
    words: list[Shaped] = []
    for k in range(count):
        word = rows.sums(power, Rounding.NEAREST_EVEN if k else first, words)
        words.append(negative(word, out=word, device=rows.device))
    return list(map(np.asarray, words))


def estimated(statistic: Statistic, rows: Rows) -> tuple[Bits, Bits]:
    """The results, and the mask of those in doubt. Rows are short, and `ddof` is an integer."""
    count = 1 + (statistic.result is FLOAT64)
    if statistic.name == "mean":
        # Rounding down gives a zero another sign.
        first = Rounding.DOWN if statistic.rounding == Rounding.DOWN else Rounding.NEAREST_EVEN
        words = _negated_words(rows, 1, count + (rows.length < _OFTEN_EXACT), first)
        return _MEAN(statistic, rows.counts(), *words, device="host")
    if statistic.name == "norm":
        words = _negated_words(rows, 2, count, Rounding.UP)
    else:
        words = _negated_words(rows, 1, 2, Rounding.NEAREST_EVEN) + _negated_words(
            rows, 2, 2, Rounding.UP
        )
    return _SPREAD(statistic, rows.counts(), *words, device="host")
