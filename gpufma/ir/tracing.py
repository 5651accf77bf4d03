"""Runs a Python function on symbolic values, and records the program that it describes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from gpufma.core.rounding import Rounding
from gpufma.core.scalars import NUMBER_TYPES, Number, Use
from gpufma.core.types import FLOAT64, INDEX, MASK, Type, as_bits, require_format, type_of
from gpufma.ir.builder import Builder
from gpufma.ir.feeds import (
    Feed,
    FromArray,
    FromLiteral,
    FromPrelude,
    FromScalar,
    IntegerStep,
    Stage,
    Traced,
)
from gpufma.ir.literals import Literals
from gpufma.ir.pairs import Pair, PairType
from gpufma.ir.program import MAX_OPERATIONS, Program, too_large, walk
from gpufma.ir.rewriter import finish
from gpufma.ir.trees import leaves, rebuild
from gpufma.ir.values import Value, active, current, is_integer, is_weak
from gpufma.ops import rules
from gpufma.ops.arithmetic import ADD, CONVERT, MULTIPLY, SUBTRACT
from gpufma.ops.comparisons import EQUAL, LESS, LESS_EQUAL, NOT_EQUAL
from gpufma.ops.record import Operation
from gpufma.ops.selection import FMAX, FMIN, WHERE
from gpufma.ops.signs import NEGATIVE

Data = TypeVar("Data")


class Table(NamedTuple, Generic[Data]):
    """A vector that every element reads by loop index: its data, its type, or its traced value."""

    data: Data

    def at(self, index: object, offset: int = 0) -> Value:
        """The entry at `index + offset`, which must be in range."""
        trace = active()
        table, position = cast(Value, self.data).number, trace.typed(index, INDEX).number
        return Value(trace.builder, trace.builder.lookup(table, position, offset))


# What an argument is, as far as tracing cares: an array's type, a table's, or `int` or `float`.
Kind: TypeAlias = Type | Table[Type] | type


class Trace:
    def __init__(self, kinds: Sequence[Kind], literals: Literals) -> None:
        self.builder = Builder[Feed]()
        self._prelude = Builder[Feed]()
        self._literals = literals
        self._has_arrays = any(kind not in (int, float) for kind in kinds)
        self._arguments = len(kinds)
        self._integer_steps: dict[IntegerStep, int] = {}

    def argument(self, position: int, kind: Kind) -> Value | Table[Value]:
        builder = self.builder
        if isinstance(kind, Table):
            return Table(
                Value(builder, builder.input(FromArray(position), kind.data, is_table=True))
            )
        if isinstance(kind, Type):
            number = builder.input(FromArray(position), kind)
            return Value(builder, number, weak=kind is INDEX, integer=kind is INDEX)
        return self._scalar(position, integer=kind is int)

    def _scalar(self, position: int, integer: bool) -> Value:
        number = self._prelude.input(FromScalar(position, FLOAT64), FLOAT64)
        return Value(self._prelude, number, weak=True, integer=integer)

    def _is_scalar(self, value: Value | Number) -> bool:
        return not isinstance(value, Value) or value.builder is self._prelude

    def _position(self, scalar: Value) -> int | None:
        """Among the arguments and integer steps, if it is one of those."""
        feed, _ = self._prelude.inputs.get(scalar.number, (None, None))
        return feed.position if isinstance(feed, FromScalar) else None

    def _literal(self, number: object, element: Type, bits: int) -> Value:
        builder = self.builder
        if element is INDEX or (element is not MASK and self._literals.passes(number, bits)):
            return Value(
                builder, builder.input(FromLiteral(bits, element, len(builder.inputs)), element)
            )
        return Value(builder, builder.constant(element, bits))

    def operand(self, value: object) -> Value | Number:
        """A `Value` of this trace, or a Python number."""
        if isinstance(value, Value):
            if value.builder is not self.builder and value.builder is not self._prelude:
                raise ValueError("a traced value is used outside the kernel call that made it")
            return value
        if isinstance(value, Number | np.integer) and not isinstance(value, bool | np.floating):
            if isinstance(value, Number) and type(value) in NUMBER_TYPES:
                return value
            return float(value) if isinstance(value, float) else int(value)
        if isinstance(value, bool | np.generic) or (type(value) is np.ndarray and not value.ndim):
            array = np.asarray(value)
            element = type_of(array.dtype)
            return self._literal(value, element, int(as_bits(array, element)))
        raise TypeError(
            f"a kernel computes with its arguments and with scalars, not with a "
            f"{type(value).__name__}; pass each array as an argument of its own"
        )

    def typed(self, given: object, target: Type, use: Use | Rounding = Use.NEAREST) -> Value:
        """An operand as a strong value of type `target` in the main program."""
        builder, value = self.builder, self.operand(given)
        _require_same_kind(value, target)
        if not isinstance(value, Value):
            return self._literal(value, target, target.bits_of(value, use))
        if value.builder is self._prelude:
            position = self._position(value)
            feed = (
                FromPrelude(value.number, target, use)
                if position is None
                else FromScalar(position, target, use)
            )
            return Value(builder, builder.input(feed, target))
        converted = Value(builder, value.number)
        if value.type is not target:
            converted = Value(builder, builder.apply(CONVERT, target, [value.number]))
        if use is Use.RESIDUAL:
            return self.typed(self.typed(value, FLOAT64) - self.typed(converted, FLOAT64), target)
        return converted

    def strong(self, given: object) -> Value:
        """An operand as a value of the main program; a weak one becomes float64."""
        value = self.operand(given)
        return self.typed(value, _type_of(value) or FLOAT64)

    def alike(self, *operands: object) -> list[Any]:
        values = list(map(self.operand, operands))
        if all(map(is_weak, values)):
            return values
        fmt = rules.arithmetic(list(map(_type_of, values))).result
        return [self.typed(value, fmt) for value in values]

    def __call__(
        self, op: Operation, /, *operands: object, rounding: Rounding = Rounding.NEAREST_EVEN
    ) -> Any:
        return self.apply(op, operands, rounding)

    def apply(
        self, op: Operation, operands: Sequence[object], rounding: Rounding = Rounding.NEAREST_EVEN
    ) -> Any:
        if op.definition is not None:
            return op.definition(self, *operands, **({"rounding": rounding} if op.rounded else {}))
        for candidate in operands:
            if isinstance(candidate, Pair):
                return candidate._apply(op, operands, rounding)
        values = list(map(self.operand, operands))
        scalars = all(map(self._is_scalar, values))
        if scalars and all(map(is_integer, values)):
            if op in (FMIN, FMAX):
                return self.of_integers(op, values)
            if op in (LESS, LESS_EQUAL, EQUAL):  # float64 could round them to the same number
                values = [self.of_integers(SUBTRACT, values), 0]
        given = list(map(_type_of, values))
        wanted, result = op.rule(given)
        # With no array in the call, the device still does the floating-point work.
        in_prelude, use = scalars and self._has_arrays, Use.under(rounding)
        builder = self._prelude if in_prelude else self.builder
        args = [
            self._in_prelude(value, element, use)
            if in_prelude
            else self.typed(value, element, use).number
            for value, element in zip(values, wanted)
        ]
        weak = result is not MASK and all(t is None or t is MASK for t in given)
        return Value(builder, builder.apply(op, result, args, rounding), weak)

    def _in_prelude(self, value: Value | Number, target: Type, use: Use) -> int:
        _require_same_kind(value, target)
        if not isinstance(value, Value):
            return self._prelude.constant(target, target.bits_of(value, use))
        position = self._position(value)
        return (
            value.number
            if position is None
            else self._prelude.input(FromScalar(position, target, use), target)
        )

    def _integer_step(self, step: IntegerStep) -> int:
        if len(self._integer_steps) > 8 * MAX_OPERATIONS:
            raise too_large()
        return self._arguments + self._integer_steps.setdefault(step, len(self._integer_steps))

    def _integer_position(self, value: Value | Number) -> int:
        if not isinstance(value, Value):
            return self._integer_step(IntegerStep(None, literal=int(value)))
        position = self._position(value)
        assert position is not None
        return position

    def of_integers(self, op: Operation, operands: Sequence[object]) -> Value:
        """As Python computes it, so no zero has a sign. With a loop's index, up to 2**53."""
        values = list(map(self.operand, operands))
        if all(map(self._is_scalar, values)):
            step = IntegerStep(op, tuple(map(self._integer_position, values)))
            return self._scalar(self._integer_step(step), integer=True)
        result = self(SUBTRACT, 0, *values) if op is NEGATIVE else self(op, *values)
        if op is MULTIPLY:
            result = self(ADD, result, 0)
        return Value(self.builder, result.number, weak=True, integer=True)

    def convert(self, given: object, target: Type | PairType, rounding: Rounding) -> Any:
        """An explicit cast: unlike a weak scalar's, it may overflow or underflow."""
        if isinstance(target, PairType):
            return target.pair._convert(given, target, rounding)
        if isinstance(given, Pair):
            return given._convert(given, target, rounding)
        value = self.operand(given)
        if _type_of(value) is MASK:
            return (
                value
                if target is MASK
                else self(WHERE, value, self.typed(1, target), self.typed(0, target))
            )
        if target is MASK:
            return self(NOT_EQUAL, value, 0)
        if not isinstance(value, Value) or value.builder is self._prelude:
            return self.typed(value, target, rounding)
        return Value(self.builder, self.builder.apply(CONVERT, target, [value.number], rounding))

    def finish(self, result: object) -> Traced:
        if result is None or not leaves(result):
            raise TypeError("a kernel must return a value, or a tuple of values")
        outputs = [self.strong(leaf) for leaf in leaves(result)]
        program, feeds = finish(self.builder, [value.number for value in outputs])
        if sum(1 for _ in walk(program.body)) > MAX_OPERATIONS:
            raise too_large()
        needed = list({feed.output: None for feed in feeds if isinstance(feed, FromPrelude)})
        prelude, prelude_feeds = finish(self._prelude, needed)
        feeds = [
            dataclasses.replace(f, output=needed.index(f.output))
            if isinstance(f, FromPrelude)
            else f
            for f in feeds
        ]
        return Traced(
            Stage(program, tuple(feeds)),
            Stage(prelude, tuple(prelude_feeds)) if needed else None,
            tuple(self._integer_steps),
            rebuild(result, (value.type for value in outputs)),
        )


def _type_of(value: Value | Number) -> Type | None:
    """None if it is weak."""
    return value.type if isinstance(value, Value) and not value.weak else None


def _require_same_kind(value: Value | Number, target: Type) -> None:
    source = _type_of(value) or FLOAT64
    if (source is MASK) != (target is MASK):
        require_format(source)
        raise TypeError("a mask is needed here, such as x > 0 or a bool array")


def trace_function(
    function: Callable[..., object], kinds: Sequence[Kind], literals: Literals | None = None
) -> Traced:
    """Trace `function`, called with one symbolic argument for each of `kinds`."""
    trace = Trace(kinds, literals or Literals())
    outer, current.trace = current.trace, trace
    try:
        return trace.finish(function(*map(trace.argument, range(len(kinds)), kinds)))
    finally:
        current.trace = outer


def program_of(op: Operation, types: Sequence[Type]) -> Program:
    """Of one operation, to nearest."""
    return trace_function(lambda *operands: active().apply(op, operands), types).program
