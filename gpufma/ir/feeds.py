"""A traced function: its program, and where each of that program's inputs comes from at a call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from gpufma.core.rounding import Rounding
from gpufma.core.scalars import Use
from gpufma.core.types import Type
from gpufma.ir.program import Program
from gpufma.ops.record import Operation


@dataclass(frozen=True)
class FromArray:
    position: int  # among the arguments


@dataclass(frozen=True)
class FromScalar:
    position: int  # among the arguments, which the results of the integer steps follow
    type: Type
    use: Use | Rounding = Use.NEAREST


@dataclass(frozen=True)
class FromPrelude:
    output: int
    type: Type
    use: Use | Rounding


@dataclass(frozen=True)
class FromLiteral:
    """A loop's count, or another number of the function's own."""

    bits: int
    type: Type
    # Each has an input of its own, so that the program stays the same if two happen to agree.
    serial: int


Feed: TypeAlias = FromArray | FromScalar | FromPrelude | FromLiteral


class IntegerStep(NamedTuple):
    """Python computes it exactly, at each call. Without an operation, it is the `literal`; or with
    one position, the length of that axis of a table.
    """

    op: Operation | None
    positions: tuple[int, ...] = ()
    literal: int = 0


class Stage(NamedTuple):
    program: Program
    feeds: tuple[Feed, ...]


@dataclass(frozen=True, eq=False)
class Traced:
    """What depends on Python scalars alone comes first: the integer steps, then the prelude."""

    main: Stage
    prelude: Stage | None
    integer_steps: tuple[IntegerStep, ...]
    result: object  # the function's result, with types for leaves

    @property
    def program(self) -> Program:
        return self.main.program
