"""Element types, rounding modes and promotion. Every constant derives from two widths."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

# Below the public interface, floats travel as unsigned integers, which no flush mode alters.
Bits: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


class Rounding(IntEnum):
    NEAREST_EVEN = 0
    TOWARD_ZERO = 1
    UP = 2
    DOWN = 3


ROUNDINGS = {mode.name.lower(): mode for mode in Rounding}


def parse_rounding(name: object) -> Rounding:
    if isinstance(name, str) and name in ROUNDINGS:
        return ROUNDINGS[name]
    raise ValueError(f"unknown rounding {name!r}; use one of {', '.join(map(repr, ROUNDINGS))}")


class Type:
    """What one element of a program's value is. Instances are singletons."""

    def __init__(self, name: str, suffix: str, dtype: npt.DTypeLike, bits: npt.DTypeLike) -> None:
        self.name = name
        self.suffix = suffix
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.bits: np.dtype[Any] = np.dtype(bits)
        self.itemsize = self.bits.itemsize
        self.words = max(self.itemsize // 4, 1)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


class Format(Type):
    """An IEEE 754 binary format; `precision` counts the hidden bit."""

    def __init__(self, suffix: str, dtype: Any, exponent_bits: int, precision: int) -> None:
        self.width = exponent_bits + precision
        super().__init__(np.dtype(dtype).name, suffix, dtype, f"u{self.width // 8}")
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


FLOAT16 = Format("f16", np.float16, 5, 11)
BFLOAT16 = Format("bf16", ml_dtypes.bfloat16, 8, 8)
FLOAT32 = Format("f32", np.float32, 8, 24)
FLOAT64 = Format("f64", np.float64, 11, 53)
MASK = Type("mask", "mask", np.bool_, np.bool_)
INDEX = Type("index", "index", np.int32, np.uint32)

FORMATS = {fmt.name: fmt for fmt in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}
ELEMENT_TYPES: dict[np.dtype[Any], Type] = {t.dtype: t for t in (*FORMATS.values(), MASK)}


def type_of(dtype: Any) -> Type:
    """The format or mask type that a dtype-like names, in either byte order."""
    resolved = np.dtype(dtype)
    found = ELEMENT_TYPES.get(resolved if resolved.isnative else resolved.newbyteorder())
    if found is None:
        cast = "x.real and x.imag" if resolved.kind == "c" else "x.astype(np.float64)"
        raise TypeError(
            f"gpufma computes in {', '.join(FORMATS)}, not {resolved}; "
            f"convert it first, as in {cast}"
        )
    return found


def require_format(element: Type) -> Format:
    if not isinstance(element, Format):
        raise TypeError(
            "bool values are masks only; to compute with one, write gpufma.where(mask, 1.0, 0.0), "
            "or mask.astype(np.float32) in NumPy"
        )
    return element


def format_of(dtype: Any) -> Format:
    return require_format(type_of(dtype))


def promote(formats: Iterable[Format]) -> Format:
    """The narrowest format that holds all of `formats` exactly; float64 for none."""
    given = set(formats) or {FLOAT64}
    return next(
        wide
        for wide in FORMATS.values()
        if all(f.precision <= wide.precision and f.bias <= wide.bias for f in given)
    )


def as_bits(array: npt.NDArray[Any], element: Type) -> Bits:
    """A view of `array` as unsigned integers, in the byte order that it has."""
    return array.view(element.bits if array.dtype.isnative else element.bits.newbyteorder())
