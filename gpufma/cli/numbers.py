"""Numbers on the command line."""

from __future__ import annotations

import re

import numpy as np

from gpufma.array.hints import NDArray
from gpufma.core import scalars
from gpufma.core.types import Format


def is_number(text: str) -> bool:
    try:
        scalars.parse(text)
    except ValueError:
        return False
    return True


def parse(text: str, fmt: Format, directed: bool) -> NDArray:
    """A number's text, rounded once to `fmt`, under the rules for Python scalars."""
    bits = scalars.weak_bits(scalars.parse(text), fmt, directed, text)
    return np.array(bits, fmt.bits).view(fmt.dtype)


def show(value: NDArray, fmt: Format) -> list[str]:
    """Decimal, hex float and bits."""
    hex_float = re.sub(r"\.?0*p", "p", float(value).hex())
    return [str(value[()]), hex_float, fmt.hex(int(value.view(fmt.bits)))]
