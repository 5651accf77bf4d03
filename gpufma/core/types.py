"""The types of elements. Each kind says how it mixes, takes a scalar, and is best tested."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import numpy.typing as npt

from gpufma.core import cases, scalars
from gpufma.core.binary import BinaryFormat, Bits, DType
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import Number, Use

MAX_LOOP_COUNT = 1 << 30


class Type(ABC):
    """What one element of a program's value is. Instances are singletons."""

    def __init__(self, name: str, suffix: str, bits: npt.DTypeLike) -> None:
        self.name = name
        self.suffix = suffix
        self.bits: DType = np.dtype(bits)
        self.itemsize = self.bits.itemsize
        self.words = max(self.itemsize // 4, 1)

    @cached_property
    def dtype(self) -> DType:
        return self.bits

    def common(self, other: Type) -> Type | None:
        """The narrowest type that holds both exactly; None if they do not mix."""
        return self if other is self else None

    @abstractmethod
    def bits_of(self, number: Number, use: Use | Rounding = Use.NEAREST) -> int:
        """A Python scalar as an element. A `Rounding` stands for an explicit cast."""

    @abstractmethod
    def hard_cases(self, count: int, seed: int = 0) -> Bits:
        """Three rows of operands on which arithmetic is likely to go wrong."""

    def ordinary_cases(self, count: int, seed: int = 0) -> Bits:
        """Three rows of operands that need no guard."""
        return self.hard_cases(count, seed)

    def hex(self, bits: int) -> str:
        return f"{bits:#0{2 + 2 * self.itemsize}x}"

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


class Format(Type, BinaryFormat):
    """A type of floats."""

    def __init__(self, name: str, suffix: str, exponent_bits: int, precision: int) -> None:
        BinaryFormat.__init__(self, name, exponent_bits, precision)
        Type.__init__(self, name, suffix, self.bits)

    @cached_property
    def dtype(self) -> DType:
        if self.name == "bfloat16":
            import ml_dtypes  # only when needed: it takes longer to load than everything else

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self.name)

    def common(self, other: Type) -> Format | None:
        if not isinstance(other, Format):
            return None
        precision, bias = max(self.precision, other.precision), max(self.bias, other.bias)
        return next(f for f in FORMATS.values() if f.precision >= precision and f.bias >= bias)

    def bits_of(self, number: Number, use: Use | Rounding = Use.NEAREST) -> int:
        return scalars.scalar_bits(number, self, use)

    def hard_cases(self, count: int, seed: int = 0) -> Bits:
        return cases.hard(self, count, seed)

    def ordinary_cases(self, count: int, seed: int = 0) -> Bits:
        return cases.ordinary(self, count, seed)


class IntegerType(Type):
    """A type of whole numbers, whose arithmetic wraps."""

    def __init__(self, name: str, width: int, signed: bool) -> None:
        super().__init__(name, f"{'i' if signed else 'u'}{width}", f"u{width // 8}")
        self.width, self.signed = width, signed
        self.least = -(signed << width - 1)
        self.greatest = self.least + (1 << width) - 1

    @cached_property
    def dtype(self) -> DType:
        return np.dtype(f"{self.suffix[0]}{self.itemsize}")

    def common(self, other: Type) -> IntegerType | None:
        if other is self or not isinstance(other, IntegerType):
            return self if other is self else None
        least, greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        return next(
            (t for t in INTEGERS.values() if t.least <= least <= greatest <= t.greatest), None
        )

    def bits_of(self, number: Number, use: Use | Rounding = Use.NEAREST) -> int:
        if not isinstance(number, int | np.integer):
            number = scalars.truncated(number, self.least, self.greatest)
        if not self.least <= (whole := int(number)) <= self.greatest:
            raise OverflowError(f"the integer {scalars.shown(whole)} does not fit {self}")
        return whole % (1 << self.width)

    def hard_cases(self, count: int, seed: int = 0) -> Bits:
        return cases.integers(self.width, count, seed)

    def ordinary_cases(self, count: int, seed: int = 0) -> Bits:
        """Small ones, which also serve as indices, exponents and shift counts."""
        return (
            np.random.default_rng(seed).integers(-8 * self.signed, 32, (3, count)).astype(self.bits)
        )


class CountType(IntegerType):
    """The type of the counts and counters of loops, which no array has."""

    def bits_of(self, number: Number, use: Use | Rounding = Use.NEAREST) -> int:
        if not number <= MAX_LOOP_COUNT:
            raise ValueError(
                f"a loop may have at most 2**30 iterations, not {scalars.shown(number)}"
            )
        return max(int(number), 0)

    def hard_cases(self, count: int, seed: int = 0) -> Bits:
        """A loop has one count for all elements. Two turns hand its state on."""
        return np.full((3, count), 2, self.bits)

    ordinary_cases = hard_cases


class BoolType(Type):
    """The type of masks."""

    def bits_of(self, number: Number, use: Use | Rounding = Use.NEAREST) -> int:
        return int(number != 0)

    def hard_cases(self, count: int, seed: int = 0) -> Bits:
        return np.random.default_rng(seed).random((3, count)) < 0.5


FLOAT16 = Format("float16", "f16", 5, 11)
BFLOAT16 = Format("bfloat16", "bf16", 8, 8)
FLOAT32 = Format("float32", "f32", 8, 24)
FLOAT64 = Format("float64", "f64", 11, 53)
MASK = BoolType("mask", "mask", np.bool_)
INT32, UINT32 = IntegerType("int32", 32, True), IntegerType("uint32", 32, False)
INT64, UINT64 = IntegerType("int64", 64, True), IntegerType("uint64", 64, False)
INDEX = CountType("index", 32, False)
LENGTH = IntegerType("length", 64, False)  # of an axis of a table

FORMATS = {fmt.name: fmt for fmt in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}
INTEGERS = {element.name: element for element in (INT32, UINT32, INT64, UINT64)}
NUMBERS: dict[str, Type] = {**FORMATS, **INTEGERS}
NATIVE_TYPES: dict[DType, Type] = {
    t.dtype: t for t in (FLOAT16, FLOAT32, FLOAT64, MASK, *INTEGERS.values())
}


def find_type(dtype: DType) -> Type | None:
    """The type of a dtype, in either byte order."""
    return (
        NATIVE_TYPES.get(dtype)
        or (BFLOAT16 if dtype.type.__name__ == BFLOAT16.name else None)
        or (None if dtype.isnative else NATIVE_TYPES.get(dtype.newbyteorder()))
    )


def type_of(dtype: npt.DTypeLike) -> Type:
    """As `find_type`, for anything that names a dtype."""
    resolved = (
        BFLOAT16.dtype if isinstance(dtype, str) and dtype == BFLOAT16.name else np.dtype(dtype)
    )
    found = find_type(resolved)
    if found is None:
        cast = "x.real and x.imag" if resolved.kind == "c" else "x.astype(np.float64)"
        if resolved.kind in "iuO":
            cast = f"gpufma.astype(x, np.{'float64' if resolved.kind == 'O' else 'int32'})"
        raise TypeError(
            f"gpufma computes in {', '.join(NUMBERS)}, not {resolved}; convert it first, as in "
            f"{cast}"
        )
    return found


def mixed_kinds(element: Type) -> TypeError:
    """For an integer or a mask where a float is needed, or beside one."""
    if isinstance(element, IntegerType):
        return TypeError(
            f"this needs floats, and {element} never becomes one silently; convert it first, as in "
            "gpufma.astype(x, np.float64)"
        )
    return TypeError(
        "bool values are masks only; to compute with one, write gpufma.where(mask, 1.0, 0.0), "
        "or gpufma.astype(mask, np.int32)"
    )


def require_format(element: Type) -> Format:
    if not isinstance(element, Format):
        raise mixed_kinds(element)
    return element


def require_integer(element: Type) -> IntegerType:
    if isinstance(element, IntegerType):
        return element
    if element is MASK:
        raise mixed_kinds(element)
    raise TypeError(
        f"this needs integers, and {element} never becomes one silently; convert it first, as in "
        "gpufma.astype(gpufma.floor(x), np.int32)"
    )


def unsigned(element: Type) -> IntegerType:
    """The narrowest one that holds an element's bits."""
    return UINT64 if element.words == 2 else UINT32


def format_of(dtype: npt.DTypeLike) -> Format:
    return require_format(type_of(dtype))


def promote(formats: Iterable[Format]) -> Format:
    """The narrowest format that holds all of `formats` exactly; float64 for none."""
    widest = None
    for fmt in formats:
        widest = fmt.common(widest or fmt)
    return widest or FLOAT64


def promote_integers(types: Iterable[IntegerType]) -> IntegerType:
    """As `promote`; int64 for none."""
    widest = None
    for element in types:
        widest = element.common(widest or element)
        if widest is None:
            raise TypeError(
                "no integer type holds both uint64 and a signed one; convert one first, as in "
                "gpufma.astype(x, np.int64)"
            )
    return widest or INT64


def widens(source: Type, target: Type) -> bool:
    """Whether `target` holds every element of `source`."""
    return source.common(target) is target


def as_bits(array: Bits, element: Type) -> Bits:
    """A view of `array` as unsigned integers, in the byte order that it has."""
    return array.view(element.bits if array.dtype.isnative else element.bits.newbyteorder())
