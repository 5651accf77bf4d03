"""The operations that never round, on bits, so that no flush mode can reach them."""

from __future__ import annotations

import numpy as np

from gpufma.backends.reference.integer import choose, rounds_away
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import Format, Type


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


def compare(ufunc: np.ufunc, x: Bits, y: Bits, fmt: Format) -> Bits:
    ordered = ~(isnan(x, fmt) | isnan(y, fmt))
    return ufunc(_value_order(x, fmt), _value_order(y, fmt)) & ordered


def equal(x: Bits, y: Bits, element: Type) -> Bits:
    if not isinstance(element, Format):
        return x == y
    return (x == y) & ~isnan(y, element) | ((x | y) << 1 == 0)


def extreme(prefers: np.ufunc, x: Bits, y: Bits, fmt: Format) -> Bits:
    first = prefers(order(x, fmt), order(y, fmt)) & ~isnan(x, fmt) | isnan(y, fmt)
    return canonical(choose(first, x, y), fmt)


def to_integer(mode: Rounding, x: Bits, fmt: Format) -> Bits:
    sign, magnitude = x & fmt.sign, x & fmt.magnitude
    top = fmt.bias + fmt.fraction_bits
    places = top - np.clip(magnitude >> fmt.fraction_bits, fmt.bias, top)
    fraction = (fmt.bits.type(1) << places) - 1
    if mode == Rounding.NEAREST_EVEN:
        increment = ((fraction >> 1) + ((magnitude >> places) & 1)) & fraction
        reaches_one = magnitude > fmt.one - fmt.min_normal
    else:
        away = rounds_away(sign != 0, mode)
        increment, reaches_one = fraction * away, (magnitude != 0) & away
    small = fmt.bits.type(fmt.one) * reaches_one
    return canonical(
        choose(magnitude < fmt.one, small, (magnitude + increment) & ~fraction) | sign, fmt
    )
