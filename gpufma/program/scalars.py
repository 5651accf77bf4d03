"""Rounds Python numbers with integer arithmetic, so once, and whatever the flush mode."""

from __future__ import annotations

import struct
from enum import Enum, auto
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from gpufma.formats import FLOAT64, Format, Rounding, Type

Number: TypeAlias = int | float

MAX_LOOP_COUNT = 1 << 30


class Use(Enum):
    """How a scalar enters a program."""

    NEAREST = auto()
    EXACT = auto()  # an operand of a directed rounding
    RESIDUAL = auto()  # what NEAREST leaves: the low word of a double word
    ODD = auto()  # an integer on its way to a narrower format, so that it rounds once

    @staticmethod
    def under(rounding: Rounding) -> Use:
        return Use.NEAREST if rounding == Rounding.NEAREST_EVEN else Use.EXACT


def float_bits(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little")


def to_fraction(bits: int, fmt: Format) -> Fraction:
    """The value of finite `bits`."""
    field, fraction = divmod(bits & fmt.magnitude, fmt.min_normal)
    units = (fraction + fmt.min_normal) << (field - 1) if field else fraction
    return Fraction(-units if bits & fmt.sign else units, 1 << -fmt.least_exponent)


def round_fraction(value: Fraction | int, fmt: Format) -> tuple[int, bool]:
    """The bits nearest to `value`, ties to even, and whether they are exact."""
    return round_ratio(value.numerator, value.denominator, fmt)


def round_ratio(numerator: int, denominator: int, fmt: Format) -> tuple[int, bool]:
    """As `round_fraction`, without the cost of lowest terms. The denominator is positive."""
    sign = fmt.sign if numerator < 0 else 0
    numerator = abs(numerator) << -fmt.least_exponent
    dropped = max((numerator // denominator).bit_length() - fmt.precision, 0)
    unit = denominator << dropped
    significand, rest = divmod(numerator, unit)
    significand += 2 * rest + (significand & 1) > unit
    magnitude = significand + (dropped << fmt.fraction_bits)
    return sign | min(magnitude, fmt.infinity), rest == 0 and magnitude < fmt.infinity


@lru_cache(maxsize=256)
def _round_float(bits: int, fmt: Format) -> tuple[int, bool]:
    sign = fmt.sign if bits & FLOAT64.sign else 0
    magnitude = bits & FLOAT64.magnitude
    if fmt is FLOAT64:
        return bits, True
    if magnitude >= FLOAT64.infinity:
        return sign | (fmt.nan if magnitude > FLOAT64.infinity else fmt.infinity), True
    rounded, exact = round_fraction(to_fraction(magnitude, FLOAT64), fmt)
    return sign | rounded, exact


def checked(rounded: tuple[int, bool], shown: object, fmt: Format, directed: bool) -> int:
    """The bits of a rounded scalar, unless the rounding would silently spoil a result."""
    bits, exact = rounded
    if exact:
        return bits
    if isinstance(shown, int) and shown.bit_length() > 200:
        shown = f"of {shown.bit_length()} bits"
    if bits & fmt.magnitude in (0, fmt.infinity):
        raise ValueError(
            f"the scalar {shown} becomes {'infinity' if bits & fmt.magnitude else '0'} in {fmt}; "
            "compute in a wider format, or pass that value if it is what you mean"
        )
    if directed:
        raise ValueError(
            f"the scalar {shown} is not exact in {fmt}, and rounding it to nearest would spoil a "
            f"directed rounding; round it first, with gpufma.astype(x, '{fmt}', rounding=...)"
        )
    return bits


def _weak_bits(number: Number, fmt: Format, directed: bool) -> int:
    if isinstance(number, float):
        return checked(_round_float(float_bits(number), fmt), number, fmt, directed)
    return checked(round_fraction(number, fmt), number, fmt, directed)


def _residual_bits(number: Number, fmt: Format) -> int:
    high = _weak_bits(number, fmt, False)
    if high & fmt.magnitude >= fmt.infinity:
        return 0
    value = to_fraction(float_bits(number), FLOAT64) if isinstance(number, float) else number
    return round_fraction(value - to_fraction(high, fmt), fmt)[0]


def _to_odd(number: int, precision: int) -> int:
    dropped = max(number.bit_length() - precision, 0)
    return (number >> dropped | (number % (1 << dropped) != 0)) << dropped


def scalar_bits(number: Number, target: Type, use: Use = Use.NEAREST) -> int:
    """A Python scalar as an element of `target`."""
    if not isinstance(target, Format):
        if not number <= MAX_LOOP_COUNT:
            raise ValueError(f"a loop may have at most 2**30 iterations, not {number}")
        return max(int(number), 0)
    if not isinstance(number, int | float):
        raise TypeError(f"{number!r} is of an integer type; write int(x) or float(x)")
    if use is Use.RESIDUAL:
        return _residual_bits(number, target)
    if use is Use.ODD and isinstance(number, int):
        number = _to_odd(number, target.precision)
    return _weak_bits(number, target, use is Use.EXACT)
