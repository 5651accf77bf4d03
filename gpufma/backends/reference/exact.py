"""The operations that never round, on bits, so that no flush mode can reach them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpufma.backends.reference.integer import choose
from gpufma.core.types import Bits, Format


def signed_view(x: Bits) -> Bits:
    return x.view(f"i{x.itemsize}")


def order(x: Bits, fmt: Format) -> Bits:
    """Signed integers that sort as the floats do, with -0 below +0. Its own inverse."""
    signed = signed_view(x)
    return signed ^ ((signed >> (fmt.width - 1)) & fmt.magnitude)


def _value_order(x: Bits, fmt: Format) -> Bits:
    """As `order`, with the zeros equal."""
    ones = signed_view(x) >> (fmt.width - 1)
    return (signed_view(x & fmt.magnitude) ^ ones) - ones


def isnan(x: Bits, fmt: Format) -> Bits:
    return x & fmt.magnitude > fmt.infinity


def canonical(x: Bits, fmt: Format) -> Bits:
    """`x`, changed in place so that each NaN is the canonical one."""
    x ^= (x ^ fmt.nan) * isnan(x, fmt)
    return x


def _comparison(compare: np.ufunc) -> Callable[[Bits, Bits, Format], Bits]:
    def apply(x: Bits, y: Bits, fmt: Format) -> Bits:
        ordered = ~(isnan(x, fmt) | isnan(y, fmt))
        return compare(_value_order(x, fmt), _value_order(y, fmt)) & ordered

    return apply


def _extreme(compare: np.ufunc) -> Callable[[Bits, Bits, Format], Bits]:
    def apply(x: Bits, y: Bits, fmt: Format) -> Bits:
        first = compare(order(x, fmt), order(y, fmt)) & ~isnan(x, fmt) | isnan(y, fmt)
        return canonical(choose(first, x, y), fmt)

    return apply


def _to_integer(x: Bits, fmt: Format, nearest: bool) -> Bits:
    sign, magnitude = x & fmt.sign, x & fmt.magnitude
    top = fmt.bias + fmt.fraction_bits
    places = top - np.clip(magnitude >> fmt.fraction_bits, fmt.bias, top)
    fraction = (fmt.bits.type(1) << places) - 1
    if nearest:
        increment = ((fraction >> 1) + ((magnitude >> places) & 1)) & fraction
        reaches_one = magnitude > fmt.one - fmt.min_normal
    else:
        increment = fraction * (sign != 0)
        reaches_one = x > fmt.sign
    small = fmt.bits.type(fmt.one) * reaches_one
    return canonical(
        choose(magnitude < fmt.one, small, (magnitude + increment) & ~fraction) | sign, fmt
    )


# Each takes its operands, then the type of the last one.
OPERATIONS: dict[str, Callable[..., Bits]] = {
    "abs": lambda x, fmt: x & fmt.magnitude,
    "negative": lambda x, fmt: x ^ fmt.sign,
    "copysign": lambda x, y, fmt: x & fmt.magnitude | y & fmt.sign,
    "floor": lambda x, fmt: _to_integer(x, fmt, nearest=False),
    "rint": lambda x, fmt: _to_integer(x, fmt, nearest=True),
    "fmin": _extreme(np.less),
    "fmax": _extreme(np.greater),
    "isnan": isnan,
    "isfinite": lambda x, fmt: x & fmt.magnitude < fmt.infinity,
    "less": _comparison(np.less),
    "less_equal": _comparison(np.less_equal),
    "equal": _comparison(np.equal),
    "where": lambda mask, x, y, _: choose(mask, x, y),
    "and": lambda x, y, _: x & y,
    "or": lambda x, y, _: x | y,
    "xor": lambda x, y, _: x ^ y,
    "not": lambda x, _: ~x,
}
