"""The part of a trace that depends on Python scalars alone. The host computes it at each call."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from gpufma.core.rounding import Rounding
from gpufma.core.scalars import Number, Use
from gpufma.core.types import FLOAT64, Type
from gpufma.ir.builder import Builder
from gpufma.ir.feeds import Feed, FromPrelude, FromScalar, IntegerStep, Stage
from gpufma.ir.program import MAX_OPERATIONS, too_large
from gpufma.ir.rewriter import finish
from gpufma.ir.values import Value
from gpufma.ops.record import Operation


class Prelude:
    """Integers are steps of Python's own arithmetic, and floats a program in float64."""

    def __init__(self, arguments: int) -> None:
        self.builder = Builder[Feed]()
        self.steps: dict[IntegerStep, int] = {}
        self._arguments = arguments

    def holds(self, value: Value | Number) -> bool:
        return not isinstance(value, Value) or value.builder is self.builder

    def scalar(self, position: int, integer: bool) -> Value:
        number = self.builder.input(FromScalar(position, FLOAT64), FLOAT64)
        return Value(self.builder, number, weak=True, integer=integer)

    def _position(self, scalar: Value) -> int | None:
        """Among the arguments and integer steps, if it is one of those."""
        feed, _ = self.builder.inputs.get(scalar.number, (None, None))
        return feed.position if isinstance(feed, FromScalar) else None

    def feed(self, scalar: Value, target: Type, use: Use | Rounding) -> Feed:
        """How the main program gets it."""
        position = self._position(scalar)
        if position is None:
            return FromPrelude(scalar.number, target, use)
        return FromScalar(position, target, use)

    def operand(self, value: Value | Number, target: Type, use: Use) -> int:
        """For an operation of its own program."""
        if not isinstance(value, Value):
            return self.builder.constant(target, target.bits_of(value, use))
        feed = self.feed(value, target, use)
        return self.builder.input(feed, target) if isinstance(feed, FromScalar) else value.number

    def _step(self, step: IntegerStep) -> int:
        if len(self.steps) > 8 * MAX_OPERATIONS:
            raise too_large()
        return self._arguments + self.steps.setdefault(step, len(self.steps))

    def _integer_position(self, value: Value | Number) -> int:
        if not isinstance(value, Value):
            return self._step(IntegerStep(None, literal=int(value)))
        position = self._position(value)
        assert position is not None
        return position

    def of_integers(self, op: Operation, values: Sequence[Value | Number]) -> Value:
        step = IntegerStep(op, tuple(map(self._integer_position, values)))
        return self.scalar(self._step(step), integer=True)

    def length(self, table: int, axis: int) -> Value:
        """`table` is a position among the arguments."""
        return self.scalar(self._step(IntegerStep(None, (table,), axis)), integer=True)

    def finish(self, feeds: Sequence[Feed]) -> tuple[Stage | None, tuple[Feed, ...]]:
        """Its program, if those feeds of the main one need it, and the feeds with its numbering."""
        needed = list({feed.output: None for feed in feeds if isinstance(feed, FromPrelude)})
        program, own = finish(self.builder, needed)
        renumbered = tuple(
            dataclasses.replace(f, output=needed.index(f.output))
            if isinstance(f, FromPrelude)
            else f
            for f in feeds
        )
        return Stage(program, tuple(own)) if needed else None, renumbered
