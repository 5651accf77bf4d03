"""How the bits of a float are laid out. Every constant derives from two widths."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

# Below the public interface, floats travel as unsigned integers, which no flush mode alters.
Bits: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]


class BinaryFormat:
    """An IEEE 754 binary format; `precision` counts the hidden bit."""

    def __init__(self, name: str, exponent_bits: int, precision: int) -> None:
        self.name = name
        self.width = exponent_bits + precision
        self.bits: DType = np.dtype(f"u{self.width // 8}")
        self.exponent_bits = exponent_bits
        self.precision = precision
        self.fraction_bits = precision - 1
        self.max_field = (1 << exponent_bits) - 1
        self.bias = self.max_field >> 1
        self.least_exponent = 1 - self.bias - self.fraction_bits  # of the smallest subnormal
        self.sign = 1 << (self.width - 1)
        self.magnitude = self.sign - 1
        self.min_normal = 1 << self.fraction_bits
        self.one = self.bias << self.fraction_bits
        self.infinity = self.max_field << self.fraction_bits
        self.nan = self.infinity | self.min_normal >> 1

    def __repr__(self) -> str:
        return self.name


# The layout of Python's own floats.
DOUBLE = BinaryFormat("float64", 11, 53)
