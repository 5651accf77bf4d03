"""Forward-mode derivatives, written once on the graph. None stands for a derivative that is 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gpufma.core.types import Format
from gpufma.ir.program import LEAVES, Node
from gpufma.ir.tracing import Trace, Value, active


def _apply(op: str, *operands: Any) -> Any:
    return active().apply(op, operands)


def _fused(d: Any, factor: Any, rest: Any) -> Any:
    """`d * factor + rest`."""
    if d is None:
        return rest
    return d * factor if rest is None else _apply("fma", d, factor, rest)


def _sum(first: Any, second: Any) -> Any:
    return first if second is None else second if first is None else first + second


def _where(mask: Any, first: Any, second: Any) -> Any:
    return _apply("where", mask, 0 if first is None else first, 0 if second is None else second)


def _copysign(r: Any, x: Any, d: Any) -> Any:
    return _fused(d[0], _apply("copysign", 1, x[0]) * _apply("copysign", 1, x[1]), None)


# From an operation's result, its operands and their derivatives, of which one is not None.
_RULES: dict[str, Callable[[Any, Any, Any], Any]] = {
    "add": lambda r, x, d: _sum(*d),
    "subtract": lambda r, x, d: _sum(d[0], None if d[1] is None else -d[1]),
    "multiply": lambda r, x, d: _fused(d[0], x[1], _fused(d[1], x[0], None)),
    "fma": lambda r, x, d: _fused(d[0], x[1], _fused(d[1], x[0], d[2])),
    "divide": lambda r, x, d: _fused(d[1], -r, d[0]) / x[1],
    "sqrt": lambda r, x, d: d[0] / (r + r),
    "convert": lambda r, x, d: d[0].astype(r.dtype),
    "negative": lambda r, x, d: -d[0],
    "abs": lambda r, x, d: _where(x[0] < 0, -d[0], d[0]),
    "copysign": _copysign,
    "fmin": lambda r, x, d: _where(r == x[0], *d),
    "fmax": lambda r, x, d: _where(r == x[0], *d),
    "where": lambda r, x, d: _where(x[0], d[1], d[2]),
}
_ALIASES = ("identity", "result")


def _varying(nodes: dict[int, Node], seed: int) -> set[int]:
    """The nodes whose derivative may not be 0. Through a loop, that can take several rounds."""
    varying, size = {seed}, 0
    while size < len(varying):
        size = len(varying)
        for k, node in nodes.items():
            if node.op == "end":
                varying.update(carry for carry, update in node.updates if update in varying)
            elif node.op in (*_RULES, *_ALIASES, "carry") and not varying.isdisjoint(node.args):
                varying.add(k)
    return varying


def derivatives(trace: Trace, seed: Value, outputs: Sequence[Value]) -> list[Value]:
    """Of `outputs` with respect to the `identity` node `seed`.

    The nodes after it are emitted again, since a loop must carry its derivatives with it.
    """
    builder = trace.builder
    live = builder.live([output.node for output in outputs])
    nodes = {
        k: builder.nodes[k]
        for k in sorted(live)
        if k > seed.node and builder.nodes[k].op not in LEAVES
    }
    varying = _varying(nodes, seed.node)
    moved: dict[int, int] = {}
    slopes: dict[int, Value | None] = {seed.node: Value(builder, trace.node(1, seed.type))}

    def value(k: int) -> int:
        return moved.get(k, k)

    def slope_or_zero(k: int) -> int:
        slope = slopes.get(k)
        return builder.constant(builder.nodes[k].type, 0) if slope is None else slope.node

    for k, node in nodes.items():
        if node.op == "carry":
            moved[k] = builder.carry(value(node.args[0]))
            if k in varying:
                slopes[k] = Value(builder, builder.carry(slope_or_zero(node.args[0])))
        elif node.op == "loop":
            moved[k] = builder.open_loop(*map(value, node.args))
        elif node.op == "end":
            own = [(carry, update) for carry, update in node.updates if carry in live]
            sloped = [(carry, update) for carry, update in own if carry in varying]
            results = builder.close_loop(
                value(node.args[0]),
                [
                    *(value(carry) for carry, _ in own),
                    *(slope_or_zero(carry) for carry, _ in sloped),
                ],
                [
                    *(value(update) for _, update in own),
                    *(slope_or_zero(update) for _, update in sloped),
                ],
            )
            moved.update((carry, result) for (carry, _), result in zip(own, results))
            slopes.update(
                (carry, Value(builder, r)) for (carry, _), r in zip(sloped, results[len(own) :])
            )
        elif node.op in _ALIASES:
            moved[k], slopes[k] = value(node.args[0]), slopes.get(node.args[0])
        else:
            moved[k] = builder.add(node.op, node.type, list(map(value, node.args)), node.attr)
            known = [slopes.get(arg) for arg in node.args]
            if k in varying and any(slope is not None for slope in known):
                operands = [Value(builder, value(arg)) for arg in node.args]
                slopes[k] = _RULES[node.op](Value(builder, moved[k]), operands, known)
    return [
        Value(builder, slope_or_zero(output.node)) if isinstance(output.type, Format) else output
        for output in outputs
    ]
