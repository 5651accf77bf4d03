"""The kinds of job that a back end runs. Each holds an elementwise program.

The operands of a reduction have the axes of its result, and then at least one more, which it
reduces. They are not empty, and have one shape.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from gpufma.core.rounding import Rounding
from gpufma.core.types import Format, Type, require_format
from gpufma.ir.program import Program, identity


@dataclass(frozen=True)
class Map:
    """The program, for each element.

    Operands broadcast to the results, which have one shape and are not empty. A result may coincide
    with an operand, but overlaps nothing else. A 0-d NumPy operand is a scalar.
    """

    program: Program


@dataclass(frozen=True)
class Sum:
    """The exact sum of terms, rounded once. The program has no loop and no table.

    Each term multiplies one or two of the program's outputs, which are named by position. The first
    is that of the high words. After the program's operands come the addends, which have only the
    axes of the result, and count once.
    """

    program: Program
    terms: tuple[tuple[int, ...], ...]
    addends: tuple[Format, ...]
    result: Format
    rounding: Rounding

    @property
    def varying(self) -> int:
        """The number of operands that have the reduced axes."""
        return len(self.program.inputs)

    @property
    def operands(self) -> tuple[Type, ...]:
        return *self.program.input_types, *self.addends

    @property
    def factors(self) -> tuple[Format, ...]:
        return tuple(map(require_format, self.program.output_types))

    def plain(self) -> Sum:
        """The same sum, without what a subclass says about the layout of its operands."""
        return Sum(self.program, self.terms, self.addends, self.result, self.rounding)


@dataclass(frozen=True)
class Contraction(Sum):
    """A sum of products over one axis, in which each operand is used many times.

    Its program is the identity. The result's last two axes are rows and columns: a term's first
    factor is the same for all columns, and its second for all rows.
    """


@dataclass(frozen=True)
class Extreme:
    """The greatest or least of the program's one output, or NaN if there is one; of masks, any or
    all. The program has one input, and no loop.
    """

    program: Program
    greatest: bool

    @property
    def varying(self) -> int:
        return 1

    @property
    def operands(self) -> tuple[Type, ...]:
        return self.program.input_types

    @property
    def result(self) -> Type:
        return self.program.output_types[0]

    def of_results(self) -> Extreme:
        """The job that combines partial results."""
        return Extreme(identity(self.result), self.greatest)


Reduction: TypeAlias = Sum | Extreme
Job: TypeAlias = Map | Reduction
