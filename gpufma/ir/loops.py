"""`gpufma.loop`: a counted loop with carried state."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, SupportsIndex, TypeVar

from gpufma.core.rounding import Rounding
from gpufma.core.types import INDEX, require_format
from gpufma.ir.pairs import Pair, PairType
from gpufma.ir.tracing import Trace
from gpufma.ir.trees import children, in_order_of, leaves, rebuild, with_children
from gpufma.ir.values import Value, current, is_integer, is_weak

State = TypeVar("State")


def loop(n: SupportsIndex, body: Callable[[Any, State], State], state: State) -> State:
    """Return `state` after `state = body(i, state)` for `i` in `range(n)`.

    In a kernel the loop runs on the device. `n` is an integer that may differ between calls with
    no recompile, up to 2**30. `i` computes like a Python scalar. `state` is a value or nested
    tuples, lists and dicts of values; each keeps its format, and a Python scalar takes the one that
    `body` gives it.
    """
    trace = current.trace
    if trace is None:
        for i in range(operator.index(n)):
            state = body(i, state)
        return state
    count = trace.operand(n)
    varies = (
        isinstance(count, Value)
        and count.builder is trace.builder
        and count.number not in trace.builder.inputs
    )
    if varies or not is_integer(count):
        raise TypeError(
            "a loop's count must be a Python int, or computed from int arguments with + - *; to "
            "stop early for some elements, keep their state with gpufma.where"
        )
    end = trace.typed(count, INDEX).number
    state = rebuild(state, map(trace.operand, leaves(state)))
    while True:
        try:
            return _trace_body(trace, end, body, state)
        except _Unsettled as retry:
            state = _conform(trace, state, retry.update)


class _Unsettled(Exception):
    """The body must be traced again, once weak scalars have taken the formats of `update`."""

    def __init__(self, update: object) -> None:
        self.update = update


def _trace_body(
    trace: Trace, end: int, body: Callable[[Value, State], State], state: State
) -> State:
    builder, initial = trace.builder, leaves(state)

    def as_state(numbers: list[int]) -> State:
        return rebuild(state, (Value(builder, k, is_weak(old)) for k, old in zip(numbers, initial)))

    def turn(counter: int, currents: list[int]) -> list[int]:
        given = body(Value(builder, counter, weak=True, integer=True), as_state(currents))
        if given is None:
            raise TypeError("a loop's body must return the new state")
        ordered = in_order_of(state, given)
        update = rebuild(ordered, map(trace.operand, leaves(ordered)))
        if _has_weak_leaf_to_settle(state, update):
            raise _Unsettled(update)
        updates = [trace.strong(leaf) for leaf in leaves(_conform(trace, update, state))]
        for current_value, new in zip(currents, updates):
            if builder.types[current_value] is not new.type:
                raise TypeError(
                    f"a loop's state must keep its format, but {builder.types[current_value]} "
                    f"became {new.type}; convert the initial state with gpufma.astype"
                )
        return [new.number for new in updates]

    initials = [trace.strong(leaf).number for leaf in initial]
    return as_state(builder.loop(builder.constant(INDEX, 0), end, initials, turn))


def _paired(tree: object, other: object) -> list[tuple[object, object]] | None:
    """The children of two trees side by side; None where either is a single value."""
    own, others = children(tree), children(other)
    if isinstance(tree, Pair) != isinstance(other, Pair) and None in (own, others):
        return None
    if own is None and others is None:
        return None
    if own is None or others is None or len(own) != len(others):
        raise TypeError("a loop's body must return a state of the same structure as it is given")
    return list(zip(own, others))


def _has_weak_leaf_to_settle(state: object, update: object) -> bool:
    pairs = _paired(state, update)
    if pairs is not None:
        return any(_has_weak_leaf_to_settle(*pair) for pair in pairs)
    if isinstance(update, Pair):
        return True
    return is_weak(state) and not is_weak(update)


def _conform(trace: Trace, tree: Any, like: Any) -> Any:
    """`tree`, with its weak leaves in the formats of `like`, and two words where that has two."""
    pairs = _paired(tree, like)
    if pairs is not None:
        return with_children(tree, [_conform(trace, *pair) for pair in pairs])
    if isinstance(like, Pair):
        word = require_format(like.hi.type if is_weak(tree) else tree.type)
        return trace.convert(tree, PairType(type(like), word), Rounding.NEAREST_EVEN)
    if is_weak(tree) and not is_weak(like):
        return trace.typed(tree, like.type)
    return tree
