"""The kinds of job that a back end runs. Each holds an elementwise program.

The operands of a reduction have the axes of its result, and then at least one more, which it
reduces. They are not empty, and have one shape.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from gpufma.core.blocks import Shape
from gpufma.core.rounding import Rounding
from gpufma.core.types import INT64, Format, IntegerType, Type, require_format
from gpufma.ir.program import Program, identity

How: TypeAlias = Literal["max", "min", "add"]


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
class Aggregate:
    """Combines the program's one output in a way that never rounds. The program has no loop.

    "max" and "min" give NaN if there is one, and of masks they are any and all. "add" is for
    integers, and wraps. On an adapter, the program has one input.
    """

    program: Program
    how: How

    @property
    def varying(self) -> int:
        return len(self.program.inputs)

    @property
    def operands(self) -> tuple[Type, ...]:
        return self.program.input_types

    @property
    def result(self) -> Type:
        return self.program.output_types[0]

    def of_results(self) -> Aggregate:
        """The job that combines partial results."""
        return Aggregate(identity(self.result), self.how)


Reduction: TypeAlias = Sum | Aggregate


@dataclass(frozen=True)
class Fused:
    """Reductions of a program's outputs, of which only a tile at a time is ever stored.

    The program's operands broadcast to `shape`, whose first axes are those of the results. Each
    part gives one result. In turn, they take the program's outputs, and the addends that follow its
    operands.
    """

    program: Program
    parts: tuple[Reduction, ...]
    shape: Shape


@dataclass(frozen=True)
class _OfTerms:
    """Adds up many sets of the terms of `total`. The sum of no terms is +0."""

    total: Reduction

    @property
    def program(self) -> Program:
        return self.total.program

    @property
    def result(self) -> Type:
        return self.total.result


@dataclass(frozen=True)
class Scan(_OfTerms):
    """Every prefix along the middle one of three axes. The operand has the result's shape.

    The total has one operand and no addend, and the result is contiguous.
    """


@dataclass(frozen=True)
class Segmented(_OfTerms):
    """The totals of runs along the last of two axes, which is not empty.

    The last operand is a vector of integer offsets, which do not decrease and lie within that axis.
    The result and the addends have one column for each two neighbouring offsets.
    """

    total: Sum
    offsets: IntegerType = INT64


@dataclass(frozen=True)
class Binned:
    """For each place in the result, the sum of the weights whose key is that place.

    The operands are vectors, and not empty: the weights, then the keys, which are in range. With no
    `total` there are no weights, and the keys are counted, in int64.
    """

    keys: IntegerType
    total: Sum | None

    @property
    def program(self) -> Program:
        return identity(self.keys)

    @property
    def result(self) -> Type:
        return self.total.result if self.total else INT64


Job: TypeAlias = Map | Reduction | Fused | Scan | Segmented | Binned
