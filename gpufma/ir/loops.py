"""`gpufma.loop`: a counted loop with carried state, which may end early."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex, TypeVar

import numpy as np

from gpufma.core.rounding import Rounding
from gpufma.core.scalars import Number
from gpufma.core.types import INDEX, MASK, require_format
from gpufma.ir.pairs import Pair, PairType
from gpufma.ir.tracing import Trace
from gpufma.ir.trees import children, in_order_of, leaves, rebuild, with_children
from gpufma.ir.values import Value, current, is_integer, is_weak
from gpufma.ir.whole_numbers import as_int64, joined
from gpufma.ops.selection import WHERE

State = TypeVar("State")


def loop(
    n: SupportsIndex,
    body: Callable[[Any, State], State],
    state: State,
    until: Callable[[State], object] | None = None,
) -> State:
    """Return `state` after `state = body(i, state)` for `i` in `range(n)`.

    In a kernel the loop runs on the device. `n` is an integer that may differ between calls with
    no recompile, up to 2**30. `i` computes like a Python int. `state` is a value or nested
    tuples, lists and dicts of values; each keeps its type, and a Python scalar takes the one that
    `body` gives it.

    `until(state)` gives a mask, and is asked before each step. Where it is true, the element is
    done and keeps its state. Work stops once the elements are done.
    """
    trace = current.trace
    if trace is None:
        return _at_once(operator.index(n), body, state, until)
    count = trace.operand(n)
    varies = (
        isinstance(count, Value)
        and count.builder is trace.builder
        and count.number not in trace.builder.inputs
    )
    if varies or not is_integer(count):
        raise TypeError(
            "a loop's count must be a Python int, or computed from int arguments; to stop "
            "early for some elements, pass until="
        )
    end = trace.typed(count, INDEX).number
    state = rebuild(state, map(trace.settled, leaves(state)))
    failed, idle = trace.failed, trace.idle
    while True:
        try:
            return _trace_body(trace, end, body, state, until)
        except _Unsettled as retry:
            trace.failed = failed
            state = _conform(trace, state, retry.update)
        finally:
            trace.idle = idle


def _at_once(
    n: int, body: Callable[[int, State], State], state: State, until: Callable[[State], Any] | None
) -> State:
    """Outside a kernel. NumPy's functions also reach Arrays."""
    for i in range(n):
        done = until(state) if until else False
        if until and np.all(done):
            break
        update = body(i, state)
        if until and np.ndim(done):
            pairs = zip(leaves(state), leaves(in_order_of(state, update)), strict=True)
            update = rebuild(state, (np.where(done, old, new) for old, new in pairs))
        state = update
    return state


class _Unsettled(Exception):
    """The body must be traced again, once weak scalars have taken the types of `update`."""

    def __init__(self, update: object) -> None:
        self.update = update


def _carried(trace: Trace, state: Sequence[Value | Number], like: Sequence[object]) -> list[Value]:
    """The leaves of a state, and then the int64 of each that is a Python int."""
    wholes = [as_int64(trace, leaf) for leaf, old in zip(state, like) if is_integer(old)]
    return [*map(trace.strong, state), *wholes]


def _updates(trace: Trace, state: object, given: object) -> list[Value]:
    if given is None:
        raise TypeError("a loop's body must return the new state")
    ordered = in_order_of(state, given)
    update = rebuild(ordered, map(trace.settled, leaves(ordered)))
    if _has_weak_leaf_to_settle(state, update):
        raise _Unsettled(update)
    return _carried(trace, leaves(_conform(trace, update, state)), leaves(state))


def _trace_body(
    trace: Trace,
    end: int,
    body: Callable[[Value, State], State],
    state: State,
    until: Callable[[State], object] | None,
) -> State:
    """The carries are the mask of what is done, that of what has failed, and then the state."""
    builder, initial, before = trace.builder, leaves(state), trace.failed
    may_fail = False

    def as_state(values: Sequence[Value]) -> State:
        wholes = iter(values[len(initial) :])
        return rebuild(
            state,
            (
                joined(x, next(wholes))
                if is_integer(old)
                else Value(builder, x.number, is_weak(old))
                for x, old in zip(values, initial)
            ),
        )

    def turn(counter: int, numbers: list[int]) -> list[int]:
        nonlocal may_fail
        done, trace.failed, *currents = (Value(builder, k) for k in numbers)
        if until:
            # In an element whose outer loop has stopped, this one might never end.
            done = trace.idle = trace.either(
                trace.idle, trace.typed(until(as_state(currents)), MASK)
            )
        kept = [trace.failed, *currents]
        given = body(Value(builder, counter, weak=True, integer=True), as_state(currents))
        updates = _updates(trace, state, given)
        for old, new in zip(currents, updates):
            if old.type is not new.type:
                raise TypeError(
                    f"a loop's state must keep its type, but {old.type} became {new.type}; convert "
                    "the initial state with gpufma.astype"
                )
        may_fail, updates = trace.failed.number != numbers[1], [trace.failed, *updates]
        if until:
            updates = [
                new if new.number == old.number else trace(WHERE, done, old, new)
                for old, new in zip(kept, updates)
            ]
        return [value.number for value in (done, *updates)]

    initials = [
        x.number for x in (trace.constant(0, MASK), before, *_carried(trace, initial, initial))
    ]
    numbers = builder.loop(builder.constant(INDEX, 0), end, initials, turn, until is not None)
    _, failed, *results = (Value(builder, k) for k in numbers)
    trace.failed = failed if may_fail else before
    return as_state(results)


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
    return is_weak(state) and (not is_weak(update) or is_integer(state) > is_integer(update))


def _conform(trace: Trace, tree: Any, like: Any) -> Any:
    """`tree`, with its weak leaves in the types of `like`, and two words where that has two."""
    pairs = _paired(tree, like)
    if pairs is not None:
        return with_children(tree, [_conform(trace, *pair) for pair in pairs])
    if isinstance(like, Pair):
        word = require_format(like.hi.type if is_weak(tree) else tree.type)
        return trace.convert(tree, PairType(type(like), word), Rounding.NEAREST_EVEN)
    if is_weak(tree) and not is_weak(like):
        return trace.typed(tree, like.type)
    if is_integer(tree) and not is_integer(like):
        return Value(trace.builder, trace.strong(tree).number, weak=True)
    return tree
