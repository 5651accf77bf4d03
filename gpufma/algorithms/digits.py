"""The decimal digits of a double word."""

from __future__ import annotations

import decimal
import itertools
import re

from gpufma.core.scalars import residual_bits, rounded, to_fraction
from gpufma.core.types import Format

# No sum of two float64 has more digits.
_EXACT = decimal.Context(prec=1500)


def formatted(hi: int, lo: int, fmt: Format, spec: str) -> str:
    """The sum of two words, given as bits, under one of float's format specifications."""
    negative, magnitude = hi >= fmt.sign, hi & fmt.magnitude
    if not 0 < magnitude < fmt.infinity:
        special = float({0: "0", fmt.infinity: "inf"}.get(magnitude, "nan"))
        return format(-special if negative else special, spec)
    value = to_fraction(hi, fmt) + to_fraction(lo, fmt)
    number = exact = _EXACT.divide(value.numerator, value.denominator)
    if not re.search(r"\.\d|[eEfFgGn%]$", spec):
        for count in itertools.count(1):
            number = decimal.Context(prec=count).plus(exact)
            high = rounded(number, fmt)[0]
            low = residual_bits(number, high, fmt)
            if to_fraction(high, fmt) + to_fraction(low, fmt) == value:
                break
        spec += "f" if -5 < number.adjusted() < 32 else "e"
    elif not re.search(r"\.\d", spec):  # Decimal has no default precision
        spec = f"{spec[:-1]}.6{spec[-1]}"
    elif spec[-1].isdigit():
        spec += "g"
    with decimal.localcontext(_EXACT):
        text = format(number, spec)
    # Floats write at least two digits of an exponent. Padding gives up the room, where it can.
    return re.sub(r"(?i)^ ?(.*e[+-])(\d)(?!\d)", r"\g<1>0\2", text)
