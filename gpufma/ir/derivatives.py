"""Forward-mode derivatives: a pass that writes each statement again, with that of its slope."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gpufma.core.types import Format, require_format
from gpufma.ir.feeds import Feed
from gpufma.ir.program import Apply, Loop, Statement, reachable, walk
from gpufma.ir.rewriter import Rewriter
from gpufma.ir.tracing import Trace
from gpufma.ir.values import Value, is_weak
from gpufma.ops.record import zero


def _varying(region: Sequence[Statement], seed: int) -> set[int]:
    """The values whose slope may not be 0."""
    users: dict[int, list[int]] = {}
    for statement in walk(region):
        if isinstance(statement, Loop):
            for carry in statement.carries:
                for source in (carry.initial, carry.update):
                    users.setdefault(source, []).extend((carry.current, carry.result))
        elif isinstance(statement, Apply) and statement.op.derivative is not zero:
            for source in statement.args:
                users.setdefault(source, []).append(statement.result)
    return reachable([seed], users)


class _Differentiation(Rewriter[Feed]):
    def __init__(
        self, trace: Trace, region: Sequence[Statement], outputs: Sequence[int], seed: int
    ):
        super().__init__(trace.builder.types, region, outputs, trace.builder)
        self._trace = trace
        self._varying = _varying(region, seed)
        self._slopes = {seed: trace.typed(1, self.types[seed]).number}

    def slope(self, old: int) -> int:
        return (
            self._slopes[old] if old in self._slopes else self.builder.constant(self.types[old], 0)
        )

    def apply(self, statement: Apply) -> int:
        result, builder = super().apply(statement), self.builder
        if statement.op.derivative and not self._slopes.keys().isdisjoint(statement.args):
            operands = [Value(builder, self.value(k)) for k in statement.args]
            known = [
                Value(builder, self._slopes[k]) if k in self._slopes else None
                for k in statement.args
            ]
            slope = statement.op.derivative(self._trace, Value(builder, result), operands, known)
            if slope is not None:
                self._slopes[statement.result] = self._trace.strong(slope).number
        return result

    def loop(self, loop: Loop) -> None:
        """A loop carries the slopes of its state with it."""
        sloped = [carry for carry in loop.carries if carry.current in self._varying]
        initials = [self.value(carry.initial) for carry in loop.carries]
        results = self.write_loop(
            loop,
            loop.begin,
            loop.end,
            initials + [self.slope(carry.initial) for carry in sloped],
            lambda currents: self._slopes.update(zip((c.current for c in sloped), currents)),
            lambda: [self.slope(carry.update) for carry in sloped],
        )
        self._slopes.update(zip((carry.result for carry in sloped), results))


def derivatives(
    trace: Trace, argument: object, function: Callable[[Value], Sequence[object]]
) -> list[Value]:
    """Of each result of `function(argument)`. A mask or an integer among them stays as it is."""
    builder, point = trace.builder, trace.strong(argument)
    with builder.region() as region:
        seed = builder.fresh(require_format(point.type))
        results = function(Value(builder, seed, weak=is_weak(argument)))
        outputs = [trace.strong(result).number for result in (*results, trace.failed)]
        builder.require_in_scope(outputs)
    rewriter = _Differentiation(trace, region, outputs, seed)
    rewriter.moved[seed] = point.number
    *slopes, trace.failed = (
        Value(builder, rewriter.slope(old) if isinstance(builder.types[old], Format) else new)
        for old, new in zip(outputs, rewriter.rewrite())
    )
    return slopes
