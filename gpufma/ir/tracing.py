"""Runs a Python function on symbolic values, and records the program that it describes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpufma.core.rounding import Rounding
from gpufma.core.scalars import NUMBER_TYPES, Number, Use
from gpufma.core.types import (
    FLOAT64,
    INDEX,
    INT64,
    MASK,
    UINT32,
    IntegerType,
    Type,
    as_bits,
    require_format,
    type_of,
)
from gpufma.ir import whole_numbers
from gpufma.ir.builder import Builder
from gpufma.ir.feeds import Feed, FromArray, FromLiteral, Stage, Traced
from gpufma.ir.literals import Literals
from gpufma.ir.pairs import Pair, PairType
from gpufma.ir.prelude import Prelude
from gpufma.ir.program import MAX_OPERATIONS, Apply, Program, too_large, walk
from gpufma.ir.rewriter import Rewriter, finish
from gpufma.ir.tables import TableKind, TracedTable
from gpufma.ir.trees import leaves, rebuild
from gpufma.ir.values import Value, active, current, is_integer, is_weak
from gpufma.ir.whole_numbers import declared_type, is_float, is_int64
from gpufma.ops import casts, rules
from gpufma.ops.arithmetic import CONVERT, SUBTRACT
from gpufma.ops.comparisons import EQUAL, LESS, LESS_EQUAL, NOT_EQUAL
from gpufma.ops.integers import VIEW
from gpufma.ops.record import Operation, Symbol
from gpufma.ops.selection import WHERE

# What an argument is, as far as tracing cares: an array's type, a table's, or a scalar's class.
Kind: TypeAlias = Type | TableKind | type


class Trace:
    def __init__(self, kinds: Sequence[Kind], literals: Literals) -> None:
        self.builder = Builder[Feed]()
        self.prelude = Prelude(len(kinds))
        self._literals = literals
        self._has_arrays = not all(isinstance(kind, type) for kind in kinds)
        self._error = 0
        # Masks: of the elements that have met an error so far, and of those whose loop has stopped.
        self.failed = self.idle = self.constant(0, MASK)

    def argument(self, position: int, kind: Kind) -> Value | TracedTable:
        builder = self.builder
        if isinstance(kind, TableKind):
            table = Value(builder, builder.input(FromArray(position), kind.type, kind.axes))
            shape = tuple(self.prelude.length(position, axis) for axis in range(kind.axes))
            return TracedTable(table, kind, shape)
        if isinstance(kind, Type):
            number = builder.input(FromArray(position), kind)
            return Value(builder, number, weak=kind is INDEX, integer=kind is INDEX)
        scalar = self.prelude.scalar(position, integer=kind is not float)
        scalar.declared = declared_type(kind(0))
        return scalar

    def constant(self, bits: int, element: Type) -> Value:
        return Value(self.builder, self.builder.constant(element, bits))

    def _literal(self, number: object, element: Type, bits: int) -> Value:
        builder = self.builder
        if element is INDEX or (element is not MASK and self._literals.passes(number, bits)):
            feed = FromLiteral(bits, element, len(builder.inputs))
            return Value(builder, builder.input(feed, element))
        return self.constant(bits, element)

    def operand(self, value: object) -> Value | Number:
        """A `Value` of this trace, or a Python number."""
        if isinstance(value, Value):
            if value.builder is not self.builder and value.builder is not self.prelude.builder:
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
        if isinstance(value, TracedTable):
            raise TypeError("a kernel computes with a table's elements; read them as y[j]")
        raise TypeError(
            f"a kernel computes with its arguments and with scalars, not with a "
            f"{type(value).__name__}; pass each array as an argument of its own"
        )

    def settled(self, given: object) -> Value | Number:
        """As `operand`, but one of NumPy's integers keeps its type."""
        declared = declared_type(given)
        return self.typed(given, declared) if declared else self.operand(given)

    def typed(self, given: object, target: Type, use: Use | Rounding = Use.NEAREST) -> Value:
        """An operand as a strong value of type `target` in the main program."""
        builder, value = self.builder, self.operand(given)
        _require_same_kind(value, target, use)
        if not isinstance(value, Value):
            return self._literal(value, target, target.bits_of(value, use))
        if value.builder is self.prelude.builder:
            return Value(builder, builder.input(self.prelude.feed(value, target, use), target))
        whole = value.whole if isinstance(target, IntegerType) else None
        converted = own = Value(builder, value.number if whole is None else whole)
        if own.type is not target:
            converted = self._converted(own, target, Rounding.NEAREST_EVEN)
        if use is Use.RESIDUAL:
            return self.typed(self.typed(value, FLOAT64) - self.typed(converted, FLOAT64), target)
        return converted

    def strong(self, given: object) -> Value:
        """An operand as a value of the main program; a weak one becomes float64."""
        value = self.settled(given)
        return self.typed(value, _type_of(value) or FLOAT64)

    def alike(self, *operands: object) -> list[Any]:
        values = list(map(self.operand, operands))
        if all(map(is_weak, values)):
            return values
        element = rules.numeric(list(map(_type_of, values))).result
        return [self.typed(value, element) for value in values]

    def view(self, x: Symbol, element: Type) -> Value:
        (value,) = self.alike(x)
        if value.type is element:
            return value
        return Value(self.builder, self.builder.apply(VIEW, element, [value.number]))

    def require(self, holds: Value, error: int) -> None:
        """Where a mask is false, the call fails with that one of `ir.signals`. A trace has one."""
        self._error = error
        self.failed = self.either(self.failed, ~holds)

    def either(self, first: Value, second: Value) -> Value:
        """Of masks, with no operation if the first is the constant false."""
        return second if self.builder.constants.get(first.number) == 0 else first | second

    def __call__(
        self, op: Operation, /, *operands: object, rounding: Rounding = Rounding.NEAREST_EVEN
    ) -> Any:
        return self.apply(op, operands, rounding)

    def operate(self, op: Operation, operands: Sequence[object]) -> Any:
        """For an operator, which keeps Python's ints what they are."""
        if op.on_integers and self._are_ints(operands):
            return whole_numbers.compute(self, op, operands)
        return self.apply(op, operands)

    def _are_ints(self, operands: Sequence[object]) -> bool:
        """NumPy's count as Python's only among scalars, which may become a loop's count."""
        if not all(map(is_integer, operands)):
            return False
        scalars = self._has_arrays and all(map(self.prelude.holds, map(self.operand, operands)))
        return scalars or not any(map(declared_type, operands))

    def apply(
        self, op: Operation, operands: Sequence[object], rounding: Rounding = Rounding.NEAREST_EVEN
    ) -> Any:
        if any(isinstance(candidate, Pair) for candidate in operands):
            return self._of_pairs(op, operands, rounding)
        chooses_ints = op is WHERE and all(
            is_integer(x) and not declared_type(x) for x in operands[1:]
        )
        if chooses_ints or (op.on_integers in (min, max) and self._are_ints(operands)):
            return whole_numbers.compute(self, op, operands)
        if op.takes(INT64) and not any(map(is_float, operands)):
            values = list(map(self.settled, operands))
        else:
            values = list(map(self.operand, operands))
        if op in (LESS, LESS_EQUAL, EQUAL) and all(map(is_integer, values)):
            # float64 could round them to the same number.
            if all(map(self.prelude.holds, values)):
                values = [self.prelude.of_integers(SUBTRACT, values), 0]
            elif any(map(is_int64, values)):
                values = [self.typed(value, INT64) for value in values]
        if any(isinstance(_type_of(value), IntegerType) for value in values):
            wanted = op.rule(list(map(_type_of, values))).operands
            if op.integer_definition:
                return op.integer_definition(self, *map(self.typed, values, wanted))
        if op.derivative is None:
            return self._defined(op, values, rounding)
        return self._statement(op, values, rounding)

    def _of_pairs(self, op: Operation, operands: Sequence[object], rounding: Rounding) -> Any:
        if op.derivative is None:
            return self._defined(op, operands, rounding)
        return next(x for x in operands if isinstance(x, Pair))._apply(op, operands, rounding)

    def _defined(self, op: Operation, operands: Sequence[object], rounding: Rounding) -> Any:
        assert op.definition is not None
        return op.definition(self, *operands, **({"rounding": rounding} if op.rounded else {}))

    def _statement(
        self, op: Operation, values: Sequence[Value | Number], rounding: Rounding
    ) -> Value:
        given, use = list(map(_type_of, values)), Use.under(rounding)
        wanted, result = op.rule(given)
        # With no array in the call, the device still does the floating-point work.
        if self._has_arrays and op.definition is None and all(map(self.prelude.holds, values)):
            for value, element in zip(values, wanted):
                _require_same_kind(value, element, use)
            builder = self.prelude.builder
            args = [self.prelude.operand(x, element, use) for x, element in zip(values, wanted)]
        else:
            builder = self.builder
            args = [self.typed(x, element, use).number for x, element in zip(values, wanted)]
        weak = result is FLOAT64 and FLOAT64 not in given
        return Value(builder, builder.apply(op, result, args, rounding), weak)

    def _converted(self, value: Value, target: Type, rounding: Rounding) -> Value:
        """Of a strong number."""
        if not isinstance(target, IntegerType):
            return Value(
                self.builder, self.builder.apply(CONVERT, target, [value.number], rounding)
            )
        cast = casts.resized if isinstance(value.type, IntegerType) else casts.truncated
        return self.strong(cast(self, value, target))

    def convert(self, given: object, target: Type | PairType, rounding: Rounding) -> Any:
        """An explicit cast: unlike a weak scalar's, it may overflow or underflow."""
        if isinstance(target, PairType):
            return target.pair._convert(given, target, rounding)
        if isinstance(given, Pair):
            return given._convert(given, target, rounding)
        value = self.settled(given)
        if isinstance(target, IntegerType) and is_float(value) and rounding >= Rounding.UP:
            raise ValueError("a cast to an integer truncates; apply gpufma.ceil or floor first")
        if _type_of(value) is MASK:
            return (
                value
                if target is MASK
                else self(WHERE, value, self.typed(1, target), self.typed(0, target))
            )
        if target is MASK:
            return self(NOT_EQUAL, value, 0)
        is_whole = isinstance(target, IntegerType) and is_integer(value)
        if not isinstance(value, Value) or value.builder is self.prelude.builder or is_whole:
            return self.typed(value, target, rounding)
        return self._converted(Value(self.builder, value.number), target, rounding)

    def finish(self, result: object) -> Traced:
        if result is None or not leaves(result):
            raise TypeError("a kernel must return a value, or a tuple of values")
        outputs = [self.strong(leaf) for leaf in leaves(result)]
        results = [value.number for value in outputs]
        if self._error:
            ends = (self.constant(bits, UINT32) for bits in (self._error, 0))
            results.append(self(WHERE, self.failed, *ends).number)
        if any(isinstance(s, Apply) and s.op.definition for s in walk(self.builder.body)):
            results = _Expansion(self, results).rewrite()
        program, feeds = finish(self.builder, results[: len(outputs)], *results[len(outputs) :])
        if sum(1 for _ in walk(program.body)) > MAX_OPERATIONS:
            raise too_large()
        prelude, main_feeds = self.prelude.finish(feeds)
        return Traced(
            Stage(program, main_feeds),
            prelude,
            tuple(self.prelude.steps),
            rebuild(result, (value.type for value in outputs)),
        )


class _Expansion(Rewriter[Feed]):
    """Moves a trace to a new builder, with definitions in place of the operations that have one."""

    def __init__(self, trace: Trace, results: Sequence[int]) -> None:
        draft, self._trace = trace.builder, trace
        draft.require_in_scope(results)
        super().__init__(draft.types, draft.body, results, Builder())
        self.take_live_leaves(draft)
        trace.builder, trace._literals = self.builder, Literals()

    def apply(self, statement: Apply) -> int:
        if statement.op.definition is None:
            return super().apply(statement)
        operands = [Value(self.builder, self.value(k)) for k in statement.args]
        return self._trace._defined(statement.op, operands, statement.rounding).number


def _type_of(value: Value | Number) -> Type | None:
    """None if it is weak."""
    return value.type if isinstance(value, Value) and not value.weak else None


def _require_same_kind(value: Value | Number, target: Type, use: Use | Rounding) -> None:
    source = _type_of(value) or FLOAT64
    if (source is MASK) != (target is MASK):
        if source is MASK:
            require_format(source)
        raise TypeError("a mask is needed here, such as x > 0 or a bool array")
    if isinstance(target, IntegerType) and is_float(value) and isinstance(use, Use):
        raise TypeError(
            f"a float meets {target} here, and the two never mix silently; convert one, as in "
            "gpufma.astype(x, np.float64) or int(y)"
        )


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
