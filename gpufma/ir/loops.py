"""`gpufma.loop`: a counted loop with carried state."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from gpufma.core.types import INDEX
from gpufma.ir.structure import Pair, children, in_order_of, leaves, rebuild, with_children
from gpufma.ir.tracing import Trace, Value, current, is_integer, is_weak

State = TypeVar("State")


def loop(n: Any, body: Callable[[Any, State], State], state: State) -> State:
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
    varies = isinstance(count, Value) and count.builder is trace.builder
    if not is_integer(count) or (varies and trace.builder.nodes[count.node].op != "input"):
        raise TypeError(
            "a loop's count must be a Python int, or computed from int arguments with + - *; to "
            "stop early for some elements, keep their state with gpufma.where"
        )
    end = trace.node(count, INDEX)
    state = rebuild(state, map(trace.operand, leaves(state)))
    while True:
        result, settled = _trace_body(trace, end, body, state)
        if settled is None:
            return result
        state = settled


def _trace_body(trace: Trace, end: int, body: Callable[..., Any], state: Any) -> tuple[Any, Any]:
    """The loop's result, or else a state in which weak scalars have taken their formats."""
    builder = trace.builder
    initial = leaves(state)
    carries = [builder.carry(node) for node in [trace.strong(leaf).node for leaf in initial]]
    index = builder.open_loop(builder.constant(INDEX, 0), end)

    def as_state(nodes: list[int]) -> Any:
        return rebuild(state, (Value(builder, k, is_weak(old)) for k, old in zip(nodes, initial)))

    update = body(Value(builder, index, weak=True, integer=True), as_state(carries))
    if update is None:
        raise TypeError("a loop's body must return the new state")
    update = in_order_of(state, update)
    update = rebuild(update, map(trace.operand, leaves(update)))
    if _has_weak_leaf_to_settle(state, update):
        builder.close_loop(index, carries, carries)
        return None, _conform(trace, state, update)
    updates = [trace.strong(leaf) for leaf in leaves(_conform(trace, update, state))]
    for carry, new in zip(carries, updates):
        if builder.nodes[carry].type is not new.type:
            raise TypeError(
                f"a loop's state must keep its format, but {builder.nodes[carry].type} became "
                f"{new.type}; convert the initial state with gpufma.astype"
            )
    return as_state(builder.close_loop(index, carries, [new.node for new in updates])), None


def _paired(tree: Any, other: Any) -> list[tuple[Any, Any]] | None:
    """The children of two trees side by side; None where either is a single value."""
    own, others = children(tree), children(other)
    if isinstance(tree, Pair) != isinstance(other, Pair) and None in (own, others):
        return None
    if own is None and others is None:
        return None
    if own is None or others is None or len(own) != len(others):
        raise TypeError("a loop's body must return a state of the same structure as it is given")
    return list(zip(own, others))


def _has_weak_leaf_to_settle(state: Any, update: Any) -> bool:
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
        return like._lift(tree, like.hi.type if is_weak(tree) else tree.type)
    if is_weak(tree) and not is_weak(like):
        return Value(trace.builder, trace.node(tree, like.type))
    return tree
