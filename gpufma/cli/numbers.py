"""Numbers on the command line."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from gpufma.formats import FLOAT64, Format
from gpufma.program import scalars

_HEX = re.compile(r"([+-]?)0x([0-9a-f]*)\.?([0-9a-f]*)(?:p([+-]?\d+))?", re.IGNORECASE)


def approximate(text: str) -> float | None:
    """`text` as a float, if it is a number."""
    try:
        return float.fromhex(text) if _HEX.fullmatch(text.strip()) else float(text)
    except OverflowError:
        return math.inf
    except ValueError:
        return None


def parse(text: str, fmt: Format, directed: bool) -> Any:
    """A number's text, rounded once to `fmt`, under the rules for Python scalars."""
    rough, match = approximate(text), _HEX.fullmatch(text.strip())
    assert rough is not None
    digits = match[2] + match[3] if match else re.sub(r"[eE].*|\D", "", text)
    if not digits.strip("0"):  # a zero, an infinity or a NaN
        bits = scalars.scalar_bits(rough, fmt)
    elif rough == 0 or math.isinf(rough):  # its exponent may be too large to expand
        bits = scalars.checked((fmt.infinity if rough else 0, False), text, fmt, directed)
    else:
        if match:
            scale = Fraction(2) ** (int(match[4] or 0) - 4 * len(match[3]))
            value = int(match[1] + digits, 16) * scale
        else:
            value = Fraction(Decimal(text))
        bits, exact = scalars.round_fraction(value, fmt)
        bits = scalars.checked((bits, exact or fmt is FLOAT64), text, fmt, directed)
    return np.array(bits, fmt.bits).view(fmt.dtype)


def show(value: Any, fmt: Format) -> list[str]:
    """Decimal, hex float and bits."""
    hex_float = re.sub(r"\.?0*p", "p", float(value).hex())
    return [str(value[()]), hex_float, fmt.hex(int(value.view(fmt.bits)))]
