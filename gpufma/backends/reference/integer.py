"""Rounded arithmetic in 64-bit integers, for every format, mode, input and flush mode.

Operands are one-dimensional arrays of bits with one length. NumPy defines a shift by 64 or more as
0, which the two-word shifts rely on; a count that wraps below zero is such a shift.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64, Format

_PRECISION = FLOAT64.precision
_ZERO_EXPONENT = -(1 << 20)  # so that a zero is always the smaller term of a sum


class Unpacked(NamedTuple):
    """A finite number as `significand * 2**exponent`; the significand is 0 or has 53 bits."""

    negative: Bits
    significand: Bits
    exponent: Bits
    zero: Bits
    infinite: Bits
    nan: Bits


def bit_length(x: Bits) -> Bits:
    """Of integers below 2**63."""
    # With no two ones adjacent, the conversion cannot round up to the next power of two.
    sparse = (x & ~(x >> 1)).view(np.int64)
    return np.maximum((sparse.astype(np.float64).view(np.int64) >> 52) - 1022, 0)


def _count(shift: Bits) -> Bits:
    return shift.view(np.uint64)


def split(bits: Bits, fmt: Format) -> tuple[Bits, Bits]:
    """The integer significand as stored, and the exponent of its last bit."""
    magnitude = (bits & fmt.magnitude).astype(np.uint64, copy=False)
    steps = np.maximum(magnitude >> fmt.fraction_bits, 1) - 1
    return magnitude - (steps << fmt.fraction_bits), steps.view(np.int64) + fmt.least_exponent


def unpack(bits: Bits, fmt: Format) -> Unpacked:
    magnitude = bits & fmt.magnitude
    significand, exponent = split(bits, fmt)
    shift = _PRECISION - bit_length(significand)
    zero = magnitude == 0
    return Unpacked(
        bits >= fmt.sign,
        significand << _count(shift),
        exponent - shift + zero * _ZERO_EXPONENT,
        zero,
        magnitude == fmt.infinity,
        magnitude > fmt.infinity,
    )


def rounds_away(negative: Bits, mode: Rounding) -> Bits:
    """Where a directed mode increases an inexact magnitude."""
    if mode == Rounding.TOWARD_ZERO:
        return np.zeros_like(negative)
    return negative if mode == Rounding.DOWN else ~negative


def round_pack(
    negative: Bits, significand: Bits, exponent: Bits, fmt: Format, mode: Rounding
) -> Bits:
    """Round `significand * 2**exponent`.

    The significand is below 2**62. If it is inexact, it has at least `precision + 2` bits and its
    last one is set.
    """
    spare = 62 - bit_length(significand)
    significand = significand << _count(spare)
    steps = exponent - spare + (62 - fmt.precision - fmt.least_exponent)
    # At 63 dropped bits, all of the significand is already below half of the last place.
    dropped = _count(np.minimum(62 - fmt.precision - np.minimum(steps, 0), 63))
    below = (np.uint64(1) << dropped) - 1
    limit: Bits | int = fmt.infinity
    if mode == Rounding.NEAREST_EVEN:
        increment = (below >> 1) + ((significand >> dropped) & 1)
    else:
        away = rounds_away(negative, mode)
        increment = below * away
        limit = np.uint64(fmt.infinity - 1) + away
    field = _count(np.minimum(np.maximum(steps, 0), fmt.max_field) * (significand != 0))
    magnitude = ((significand + increment) >> dropped) + (field << fmt.fraction_bits)
    return np.minimum(magnitude, limit).astype(fmt.bits, copy=False) | sign_bits(negative, fmt)


def sign_bits(negative: Bits, fmt: Format) -> Bits:
    return negative.astype(fmt.bits) << (fmt.width - 1)


def with_specials(bits: Bits, nan: Bits, infinite: Bits, negative: Bits, fmt: Format) -> Bits:
    if infinite.any():
        bits[infinite] = sign_bits(negative[infinite], fmt) | fmt.infinity
    bits[nan] = fmt.nan
    return bits


def choose(mask: Bits, x: Bits, y: Bits) -> Bits:
    """`np.where` for integers, without the branch that an irregular mask makes slow."""
    return y ^ ((x ^ y) * mask)


def _multiply(x: Bits, y: Bits) -> tuple[Bits, Bits]:
    """The high and low word of the product of two integers below 2**63."""
    x_high, x_low, y_high, y_low = x >> 32, x & 0xFFFFFFFF, y >> 32, y & 0xFFFFFFFF
    middle = x_high * y_low + x_low * y_high + (x_low * y_low >> 32)
    return x_high * y_high + (middle >> 32), x * y


def _shift_right_sticky(high: Bits, low: Bits, count: Bits) -> tuple[Bits, Bits]:
    """`count` is below 128; the last bit is set if a one was shifted out."""
    shifted = low >> count | high << (64 - count) | high >> (count - 64)
    lost = (low >> count << count != low) | (high << (128 - count) != 0)
    return high >> count, shifted | lost


def _negate_if(mask: Bits, high: Bits, low: Bits) -> tuple[Bits, Bits]:
    ones = -mask.astype(np.uint64)
    return (high ^ ones) + (mask & (low == 0)), (low ^ ones) - ones


def fma(a_bits: Bits, b_bits: Bits, c_bits: Bits, fmt: Format, mode: Rounding) -> Bits:
    a, b, c = (unpack(bits, fmt) for bits in (a_bits, b_bits, c_bits))
    product_negative = a.negative ^ b.negative
    subtract = product_negative ^ c.negative

    # Both terms stand below 2**124 in two words, with room under them for the sticky bit.
    product_high, product_low = _multiply(a.significand << 9, b.significand << 9)
    addend_high = c.significand << 7
    product_exponent, addend_exponent = a.exponent + b.exponent - 18, c.exponent - 71
    swap = addend_exponent > product_exponent
    big_high, big_low = choose(swap, addend_high, product_high), product_low * ~swap
    distance = _count(np.minimum(np.abs(product_exponent - addend_exponent), 127))
    small = _shift_right_sticky(big_high ^ product_high ^ addend_high, product_low * swap, distance)

    small_high, small_low = _negate_if(subtract, *small)
    low = big_low + small_low
    high = big_high + small_high + (low < big_low)
    flipped = high >= 1 << 63
    high, low = _negate_if(flipped, high, low)

    dropped = bit_length(high << 2 | low >> 62)
    significand = _shift_right_sticky(high, low, _count(dropped))[1]
    negative = product_negative ^ (swap & subtract) ^ flipped
    negative = choose(subtract & (significand == 0), np.array(mode == Rounding.DOWN), negative)
    exponent = np.maximum(product_exponent, addend_exponent) + dropped
    bits = round_pack(negative, significand, exponent, fmt, mode)

    infinite = a.infinite | b.infinite
    nan = a.nan | b.nan | c.nan | infinite & (a.zero | b.zero | c.infinite & subtract)
    return with_specials(bits, nan, infinite | c.infinite, c.negative ^ (infinite & subtract), fmt)


def add(a: Bits, b: Bits, fmt: Format, mode: Rounding) -> Bits:
    return fma(a, np.full_like(a, fmt.one), b, fmt, mode)


def subtract(a: Bits, b: Bits, fmt: Format, mode: Rounding) -> Bits:
    return add(a, b ^ fmt.sign, fmt, mode)


def multiply(a: Bits, b: Bits, fmt: Format, mode: Rounding) -> Bits:
    zero = 0 if mode == Rounding.DOWN else fmt.sign  # it changes neither zero
    return fma(a, b, np.full_like(a, zero), fmt, mode)


def divide(a_bits: Bits, b_bits: Bits, fmt: Format, mode: Rounding) -> Bits:
    a, b = unpack(a_bits, fmt), unpack(b_bits, fmt)
    divisor = b.significand | 1 << (_PRECISION - 1)
    quotient, remainder = np.zeros_like(divisor), a.significand * ~b.infinite
    steps = -(-(fmt.precision + 2) // 11)
    for _ in range(steps):
        digit, remainder = np.divmod(remainder << 11, divisor)
        quotient = (quotient << 11) + digit
    negative = a.negative ^ b.negative
    exponent = a.exponent - b.exponent - 11 * steps
    bits = round_pack(negative, quotient | (remainder != 0), exponent, fmt, mode)
    nan = a.nan | b.nan | a.zero & b.zero | a.infinite & b.infinite
    return with_specials(bits, nan, a.infinite | b.zero, negative, fmt)


def sqrt(a_bits: Bits, fmt: Format, mode: Rounding) -> Bits:
    a = unpack(a_bits, fmt)
    radicand = a.significand.view(np.int64) << (a.exponent & 1)
    # The estimate is within 16 of the root of radicand * 2**56, so the residual fits one word.
    root = (np.sqrt(radicand.astype(np.float64)) * 2.0**28).astype(np.int64)
    scaled = radicand << 56
    root += (scaled - root * root) // np.maximum(2 * root, 1)
    root -= scaled - root * root < 0  # Newton's step never ends below the root
    significand = (root | (scaled != root * root)).view(np.uint64)
    bits = round_pack(a.negative, significand, (a.exponent >> 1) - 28, fmt, mode)
    return with_specials(bits, a.nan | a.negative & ~a.zero, a.infinite, a.negative, fmt)


def convert(bits: Bits, source: Format, target: Format, mode: Rounding) -> Bits:
    magnitude, negative = bits & source.magnitude, bits >= source.sign
    rounded = round_pack(negative, *split(bits, source), target, mode)
    nan, infinite = magnitude > source.infinity, magnitude == source.infinity
    return with_specials(rounded, nan, infinite, negative, target)


def from_integer(x: Bits, target: Format, mode: Rounding) -> Bits:
    """`x` is signed or unsigned, as its type is."""
    magnitude = x.astype(np.uint64)
    magnitude = choose(x < 0, -magnitude, magnitude)
    is_long = magnitude >= 1 << 62
    significand = choose(is_long, magnitude >> 2 | (magnitude & 3 != 0), magnitude)
    return round_pack(x < 0, significand, 2 * is_long.astype(np.int64), target, mode)
