"""What gpufma knows about an operation, apart from each back end's code for it."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Protocol, Self, TypeAlias

from gpufma.core.binary import Bits, DType
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import Number
from gpufma.core.types import FLOAT64, INT64, Format, IntegerType, Type
from gpufma.ops.rules import TypeRule, logic


class Symbol(Protocol):
    """A value while it is traced."""

    @property
    def type(self) -> Type: ...
    @property
    def dtype(self) -> DType: ...
    def astype(self, dtype: DType, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __abs__(self) -> Self: ...
    def __invert__(self) -> Self: ...
    def __add__(self, other: Term, /) -> Self: ...
    def __sub__(self, other: Term, /) -> Self: ...
    def __rsub__(self, other: Term, /) -> Self: ...
    def __mul__(self, other: Term, /) -> Self: ...
    def __truediv__(self, other: Term, /) -> Self: ...
    def __and__(self, other: Term, /) -> Self: ...
    def __or__(self, other: Term, /) -> Self: ...
    def __xor__(self, other: Term, /) -> Self: ...
    def __lshift__(self, other: Term, /) -> Self: ...
    def __rshift__(self, other: Term, /) -> Self: ...
    def __lt__(self, other: Term, /) -> Symbol: ...
    def __gt__(self, other: Term, /) -> Symbol: ...


Term: TypeAlias = Symbol | Number


class Tracer(Protocol):
    """What definitions and derivatives are written with."""

    def __call__(self, op: Operation, /, *operands: Term, rounding: Rounding = ...) -> Symbol: ...

    def alike(self, *operands: Term) -> list[Symbol]:
        """In their common type, so that a scalar is rounded once for all of its uses."""

    def constant(self, bits: int, element: Type) -> Symbol: ...

    def view(self, x: Symbol, element: Type) -> Symbol:
        """The same bits, without the high ones that do not fit, or with zeros above them."""


# None stands for a slope that is 0.
Slope: TypeAlias = Symbol | None
# Of a result, from itself, its operands and their slopes, of which at least one is not None.
Derivative: TypeAlias = Callable[[Tracer, Symbol, Sequence[Symbol], Sequence[Slope]], Slope]


def zero(t: Tracer, result: Symbol, x: Sequence[Symbol], slopes: Sequence[Slope]) -> Slope:
    """The derivative of what is piecewise constant."""
    return None


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """A primitive has a `derivative`, and an entry in each back end. A composite has
    a `definition` in other operations, which takes a `Tracer`, the operands, and `rounding=` if
    the operation is `rounded`. With both, it is differentiated whole and then replaced by its
    definition, which may therefore work on bits.
    """

    name: str
    parameters: tuple[str, ...]
    doc: str  # its first line is the API reference's
    _: KW_ONLY
    rule: TypeRule
    # The result by MPFR. It takes a gmpy2 context with the format and rounding, and the operands.
    # For integers, the first of `numpy` is the oracle.
    oracle: Callable[..., object]
    derivative: Derivative | None = None
    definition: Callable[..., Term | tuple[Symbol, ...]] | None = None
    # It takes over where the operands are integers, and gets them in one type.
    integer_definition: Callable[..., Symbol] | None = None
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
        if self.derivative is None and self.definition is None:
            raise TypeError(f"{self.name} needs either a derivative, if only zero, or a definition")

    def operand_types(self, element: Type) -> list[Type]:
        """Of a call in one type; some operands are masks or exponents whatever that is."""
        count = len(self.parameters)
        if self.rule is logic and isinstance(element, IntegerType):
            return [element] * count
        return [element if t in (FLOAT64, INT64) else t for t in self.rule([None] * count).operands]

    @cache  # noqa: B019 - records live as long as the process
    def takes(self, element: Type) -> bool:
        try:
            self.rule(self.operand_types(element))
        except TypeError:
            return False
        return True

    def hard_operands(self, element: Type, count: int, seed: int = 0) -> list[Bits]:
        types = self.operand_types(element)
        rows = {
            t: self.cases(t, count, seed) if isinstance(t, Format) else t.hard_cases(count, seed)
            for t in set(types)
        }
        return [rows[t][k] for k, t in enumerate(types)]

    def applied(self, t: Tracer, *operands: Term) -> Symbol:
        """As the definition of another operation."""
        return t(self, *operands)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return pkgutil.resolve_name("gpufma.ops:named"), (self.name,)
