"""The one way from a Python number to bits: integer arithmetic on its exact value.

So it rounds once, whatever the thread's flush mode.
"""

from __future__ import annotations

import re
import struct
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from gpufma.core.binary import DOUBLE, BinaryFormat
from gpufma.core.rounding import Rounding

Number: TypeAlias = int | float | Fraction | Decimal
NUMBER_TYPES = frozenset({int, float, Fraction, Decimal})

# A power of two this far from 1 lies beyond every format, and stands for all that lie further out.
_FAR = 1200
_HEX = re.compile(r"([+-]?)0x(?=\.?[0-9a-f])([0-9a-f]*)\.?([0-9a-f]*)(?:p([+-]?\d+))?")


class Use(Enum):
    """How a scalar enters a program. A `Rounding` in its place is an explicit cast."""

    NEAREST = auto()
    EXACT = auto()  # an operand of a directed rounding
    RESIDUAL = auto()  # what NEAREST leaves: the low word of a double word

    @staticmethod
    def under(rounding: Rounding) -> Use:
        return Use.NEAREST if rounding == Rounding.NEAREST_EVEN else Use.EXACT


def parse(text: str) -> Number:
    """The exact value of a decimal number, a hex float, "inf" or "nan"."""
    plain = text.strip().lower()
    if match := _HEX.fullmatch(plain):
        sign, whole, fraction, exponent = match.groups("0")
        digits, reach = int(whole + fraction, 16), _FAR + 4 * len(plain)
        scale = Fraction(2) ** (max(min(int(exponent), reach), -reach) - 4 * len(fraction))
        return (-digits if sign == "-" else digits) * scale if digits else float(f"{sign}0")
    try:
        float(plain)  # Decimal would also take "snan" and "nan1"
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None
    significand, _, exponent = plain.partition("e")
    reach = _FAR + len(plain)
    return Decimal(f"{significand}e{max(min(int(exponent), reach), -reach)}" if exponent else plain)


def float_bits(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little")


def units(bits: int, fmt: BinaryFormat) -> int:
    """The value of finite `bits`, in smallest subnormals."""
    field, fraction = divmod(bits & fmt.magnitude, fmt.min_normal)
    magnitude = (fraction + fmt.min_normal) << (field - 1) if field else fraction
    return -magnitude if bits & fmt.sign else magnitude


def to_fraction(bits: int, fmt: BinaryFormat) -> Fraction:
    """The value of finite `bits`."""
    return Fraction(units(bits, fmt), 1 << -fmt.least_exponent)


def round_ratio(
    numerator: int, denominator: int, fmt: BinaryFormat, mode: Rounding = Rounding.NEAREST_EVEN
) -> tuple[int, bool]:
    """The bits of a quotient, and whether they are exact. The denominator is positive."""
    negative = numerator < 0
    numerator = abs(numerator) << -fmt.least_exponent
    dropped = max((numerator // denominator).bit_length() - fmt.precision, 0)
    unit = denominator << dropped
    significand, rest = divmod(numerator, unit)
    nearest = mode == Rounding.NEAREST_EVEN
    away = mode == (Rounding.DOWN if negative else Rounding.UP)
    significand += 2 * rest + (significand & 1) > unit if nearest else away and rest > 0
    magnitude = significand + (dropped << fmt.fraction_bits)
    limit = fmt.infinity if nearest or away else fmt.infinity - 1
    return fmt.sign * negative | min(magnitude, limit), rest == 0 and magnitude < fmt.infinity


def _value(number: Number) -> Fraction | int | float:
    """A ratio, or else a float that is a zero, an infinity or a NaN."""
    if isinstance(number, float):
        bits = float_bits(number)
        return (
            to_fraction(bits, DOUBLE) if 0 < bits & DOUBLE.magnitude < DOUBLE.infinity else number
        )
    if not isinstance(number, Decimal):
        return number
    if number.is_nan():
        return float("nan")
    if number.is_infinite() or number.is_zero():
        return float(number)
    if abs(number.adjusted()) > _FAR:  # expanding it could take hours
        return (
            Fraction(2) ** (_FAR if number.adjusted() > 0 else -_FAR) * (-1) ** number.is_signed()
        )
    return Fraction(number)


def rounded(
    number: Number, fmt: BinaryFormat, mode: Rounding = Rounding.NEAREST_EVEN
) -> tuple[int, bool]:
    """The bits of `number`, rounded once, and whether they are exact."""
    value = _value(number)
    if not isinstance(value, float):
        return round_ratio(value.numerator, value.denominator, fmt, mode)
    bits = float_bits(value)
    sign, magnitude = fmt.sign * (bits >= DOUBLE.sign), bits & DOUBLE.magnitude
    return sign | {0: 0, DOUBLE.infinity: fmt.infinity}.get(magnitude, fmt.nan), True


def truncated(number: Number, least: int, greatest: int) -> int:
    """Toward zero, and then into that range. NaN gives 0."""
    value = _value(number)
    return 0 if value != value else int(min(max(value, least), greatest))


@lru_cache(maxsize=256)
def _rounded_float(bits: int, fmt: BinaryFormat) -> tuple[int, bool]:
    """Keyed by bits, which tell the zeros apart."""
    return (
        (bits, True)
        if fmt.width == 64
        else rounded(struct.unpack("<d", bits.to_bytes(8, "little"))[0], fmt)
    )


def shown(number: Number) -> str:
    """For a message: Python refuses to print very long integers."""
    length = (
        max(map(int.bit_length, number.as_integer_ratio()))
        if isinstance(number, int | Fraction)
        else 0
    )
    return f"of {length} bits" if length > 200 else str(number)


def weak_bits(number: Number, fmt: BinaryFormat, directed: bool, text: str | None = None) -> int:
    """The nearest bits, unless rounding would silently spoil a result. `text` was typed."""
    bits, exact = (
        _rounded_float(float_bits(number), fmt)
        if isinstance(number, float)
        else rounded(number, fmt)
    )
    if exact:
        return bits
    if bits & fmt.magnitude in (0, fmt.infinity):
        spoiled = "infinity" if bits & fmt.magnitude else "0"
        raise ValueError(
            f"the scalar {text or shown(number)} becomes {spoiled} in {fmt}; "
            "compute in a wider format, or pass that value if it is what you mean"
        )
    if directed:
        cure = "as a hex float" if text else f"with gpufma.astype(x, '{fmt}', rounding=...)"
        raise ValueError(
            f"the scalar {text or shown(number)} is not exact in {fmt}, and rounding it to nearest "
            f"would spoil a directed rounding; round it first, {cure}"
        )
    return bits


def residual_bits(number: Number, high: int, fmt: BinaryFormat) -> int:
    """What the bits `high` leave of `number`, to nearest; 0 if they are not finite."""
    value = _value(number)
    if isinstance(value, float) or high & fmt.magnitude >= fmt.infinity:
        return 0
    return rounded(value - to_fraction(high, fmt), fmt)[0]


def scalar_bits(number: Number, target: BinaryFormat, use: Use | Rounding = Use.NEAREST) -> int:
    """A Python scalar as an element of `target`."""
    if not isinstance(number, Number):
        raise TypeError(
            f"{number!r} is of an integer type, and meets a float; write int(x) or float(x)"
        )
    if isinstance(use, Rounding):
        bits = rounded(number, target, use)[0]
        return target.nan if bits & target.magnitude > target.infinity else bits
    bits = weak_bits(number, target, use is Use.EXACT)
    return residual_bits(number, bits, target) if use is Use.RESIDUAL else bits
