"""Element types, rounding modes and promotion. Every constant derives from two widths."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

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

    def __init__(self, name: str, suffix: str, bits: npt.DTypeLike) -> None:
        self.name = name
        self.suffix = suffix
        self.bits: np.dtype[Any] = np.dtype(bits)
        self.itemsize = self.bits.itemsize
        self.words = max(self.itemsize // 4, 1)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            import ml_dtypes  # only when needed: it takes longer to load than everything else

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self.name) if isinstance(self, Format) else self.bits

    def hex(self, bits: int) -> str:
        return f"{bits:#0{2 + 2 * self.itemsize}x}"

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


class Format(Type):
    """An IEEE 754 binary format; `precision` counts the hidden bit."""

    def __init__(self, name: str, suffix: str, exponent_bits: int, precision: int) -> None:
        self.width = exponent_bits + precision
        super().__init__(name, suffix, f"u{self.width // 8}")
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


FLOAT16 = Format("float16", "f16", 5, 11)
BFLOAT16 = Format("bfloat16", "bf16", 8, 8)
FLOAT32 = Format("float32", "f32", 8, 24)
FLOAT64 = Format("float64", "f64", 11, 53)
MASK = Type("mask", "mask", np.bool_)
INDEX = Type("index", "index", np.uint32)

FORMATS = {fmt.name: fmt for fmt in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}
_TYPE_OF_DTYPE: dict[np.dtype[Any], Type] = {t.dtype: t for t in (FLOAT16, FLOAT32, FLOAT64, MASK)}


def find_type(dtype: np.dtype[Any]) -> Type | None:
    """The format or mask type of a dtype, in either byte order."""
    return (
        _TYPE_OF_DTYPE.get(dtype)
        or (BFLOAT16 if dtype.type.__name__ == BFLOAT16.name else None)
        or (None if dtype.isnative else _TYPE_OF_DTYPE.get(dtype.newbyteorder()))
    )


def type_of(dtype: Any) -> Type:
    """As `find_type`, for anything that names a dtype."""
    resolved = (
        BFLOAT16.dtype if isinstance(dtype, str) and dtype == BFLOAT16.name else np.dtype(dtype)
    )
    found = find_type(resolved)
    if found is None:
        cast = "x.real and x.imag" if resolved.kind == "c" else "x.astype(np.float64)"
        if resolved.kind in "iuO":  # for which ours takes any rounding, and rounds once
            cast = "gpufma.astype(x, np.float64)"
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
