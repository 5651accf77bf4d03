"""What gpufma knows about an operation, apart from each back end's code for it."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Protocol, Self, TypeAlias

from gpufma.core.binary import Bits, DType
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import Number
from gpufma.core.types import FLOAT64, Format, Type
from gpufma.ops.rules import TypeRule


class Symbol(Protocol):
    """A value while it is traced."""

    @property
    def dtype(self) -> DType: ...
    def astype(self, dtype: DType, /) -> Symbol: ...
    def __neg__(self) -> Self: ...
    def __abs__(self) -> Self: ...
    def __add__(self, other: Term, /) -> Self: ...
    def __sub__(self, other: Term, /) -> Self: ...
    def __mul__(self, other: Term, /) -> Self: ...
    def __truediv__(self, other: Term, /) -> Self: ...


Term: TypeAlias = Symbol | Number


class Tracer(Protocol):
    """What definitions and derivatives are written with."""

    def __call__(self, op: Operation, /, *operands: Term, rounding: Rounding = ...) -> Symbol: ...

    def alike(self, *operands: Term) -> list[Symbol]:
        """In their common format, so that a scalar is rounded once for all of its uses."""


# None stands for a slope that is 0.
Slope: TypeAlias = Symbol | None
# Of a result, from itself, its operands and their slopes, of which at least one is not None.
Derivative: TypeAlias = Callable[[Tracer, Symbol, Sequence[Symbol], Sequence[Slope]], Slope]


def zero(t: Tracer, result: Symbol, x: Sequence[Symbol], slopes: Sequence[Slope]) -> Slope:
    """The derivative of what is piecewise constant."""
    return None


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """A primitive has a `derivative`, and an entry in each back end. A composite has neither, but
    a `definition` in other operations, which takes a `Tracer`, the operands, and `rounding=` if
    the operation is `rounded`.
    """

    name: str
    parameters: tuple[str, ...]
    doc: str  # its first line is the API reference's
    _: KW_ONLY
    rule: TypeRule
    # The result by MPFR. It takes a gmpy2 context with the format and rounding, and the operands.
    oracle: Callable[..., object]
    derivative: Derivative | None = None
    definition: Callable[..., Term | tuple[Symbol, ...]] | None = None
    results: int = 1
    rounded: bool = False
    numpy: tuple[str, ...] = ()  # the ufuncs that stand for it
    public: bool = True
    # Three rows of hard operands, from a format, a count and a seed.
    cases: Callable[[Format, int, int], Bits] = Format.hard_cases
    # What its operator does to Python's integers, which a kernel's int arguments follow.
    on_integers: Callable[..., int] | None = None
    moves_bits: bool = False  # whether it hands on a NaN's bits; others see only that it is one
    reads_sign_of: tuple[int, ...] = ()  # the operands of which even a NaN's sign matters

    def __post_init__(self) -> None:
        if (self.derivative is None) == (self.definition is None):
            raise TypeError(f"{self.name} needs either a derivative, if only zero, or a definition")

    def operand_types(self, fmt: Format) -> list[Type]:
        """Of a call in one format; some operands are masks whatever that is."""
        typing = self.rule([None] * len(self.parameters))
        return [fmt if element is FLOAT64 else element for element in typing.operands]

    def hard_operands(self, fmt: Format, count: int, seed: int = 0) -> list[Bits]:
        rows = self.cases(fmt, count, seed)
        return [
            (rows if element is fmt else element.hard_cases(count, seed))[k]
            for k, element in enumerate(self.operand_types(fmt))
        ]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return pkgutil.resolve_name("gpufma.ops:named"), (self.name,)
