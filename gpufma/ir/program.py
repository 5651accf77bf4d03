"""Elementwise programs: a flat list of typed nodes, each of which names earlier ones.

A loop is a bracket in that list:

    carry(initial) ...   loop(begin, end)   body ...   end(loop, carry, update, ...)   result(carry)

`loop` is the index, and `end` assigns all updates at once. While tracing, `identity` sets a value
apart for differentiation.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from gpufma.core.types import INDEX, Format, Type

MAX_OPERATIONS = 4000

ROUNDED = frozenset({"fma", "add", "subtract", "multiply", "divide", "sqrt", "convert"})
INPUTS = frozenset({"input", "table"})
LEAVES = INPUTS | {"constant"}
# These hand on the bits of a NaN; every other operation sees only that it is one.
_MOVES_BITS = frozenset({"abs", "negative", "copysign", "where", "carry", "result"})


class Node(NamedTuple):
    op: str
    type: Type
    args: tuple[int, ...] = ()
    attr: int = 0  # a rounding mode, a constant's bits, a lookup's offset, or an input's key

    @property
    def updates(self) -> list[tuple[int, int]]:
        """Of an `end`: each carry with its next value."""
        return list(zip(self.args[1::2], self.args[2::2]))


class Program:
    """Inputs come first, then constants. Equal programs share compiled shaders."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[int]) -> None:
        self.nodes = tuple(nodes)
        self.outputs = tuple(outputs)
        self.inputs = tuple(node for node in nodes if node.op in INPUTS)
        self.output_types = tuple(nodes[k].type for k in outputs)
        self.formats = tuple({n.type: None for n in nodes if isinstance(n.type, Format)})
        self.tables = frozenset(k for k, node in enumerate(self.inputs) if node.op == "table")
        # From each `loop` to its `end`.
        self.loops = {node.args[0]: k for k, node in enumerate(nodes) if node.op == "end"}
        self.nbytes = 2000 + 400 * len(self.nodes)  # roughly, with what is derived from it
        self._hash = hash((self.nodes, self.outputs))

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.nodes, self.outputs)  # a hash holds for one process only

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Program)
            and (self.nodes, self.outputs) == (other.nodes, other.outputs)
        )

    @cached_property
    def nan_visible(self) -> frozenset[int]:
        """Nodes whose NaN can reach an output or a sign, and so must be the canonical one."""
        update_of = _update_of(self.nodes)
        pending = [*self.outputs, *(n.args[1] for n in self.nodes if n.op == "copysign")]
        visible: set[int] = set()
        while pending:
            k = pending.pop()
            if k not in visible:
                visible.add(k)
                if self.nodes[k].op in _MOVES_BITS:
                    pending += self.nodes[k].args
                if k in update_of:
                    pending.append(update_of[k][1])
        return frozenset(visible)

    @cached_property
    def last_use(self) -> list[int]:
        """For each node, the position after which its value is dead."""
        last = list(range(len(self.nodes)))
        open_loops: list[int] = []
        for k, node in enumerate(self.nodes):
            for arg in node.args:
                # A value from outside a loop is needed again in every iteration.
                outer = next((loop for loop in open_loops if loop > arg), None)
                last[arg] = max(last[arg], k if outer is None else self.loops[outer])
            if node.op == "loop":
                open_loops.append(k)
                last[node.args[1]] = max(last[node.args[1]], self.loops[k])
            elif node.op == "end":
                open_loops.pop()
        for k in self.outputs:
            last[k] = len(self.nodes)
        return last

    @cached_property
    def peak_values(self) -> int:
        """The most values that are alive at once."""
        changes = [0] * (len(self.nodes) + 2)
        for k, last in enumerate(self.last_use):
            changes[k] += self.nodes[k].op != "constant"
            changes[last + 1] -= self.nodes[k].op != "constant"
        return max(1, *accumulate(changes))


def _update_of(nodes: Sequence[Node]) -> dict[int, tuple[int, int]]:
    """From each carry to its loop's `end` and its next value."""
    return {
        carry: (k, update)
        for k, node in enumerate(nodes)
        if node.op == "end"
        for carry, update in node.updates
    }


def too_large() -> ValueError:
    return ValueError(
        f"a kernel may have at most {MAX_OPERATIONS} operations; "
        "use gpufma.loop in place of a long Python loop, or split the kernel"
    )


class Builder:
    """Appends nodes, and gives an identical earlier one back where it is still in scope."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Node, int] = {}
        self._out_of_scope: set[int] = set()

    def add(self, op: str, type: Type, args: Sequence[int] = (), attr: int = 0) -> int:
        node = Node(op, type, tuple(args), attr)
        if node not in self._known:
            self._known[node] = self.append(node)
        return self._known[node]

    def append(self, node: Node) -> int:
        """Add a node that is never merged with another."""
        self._check_scope(node.args)
        # Dead nodes are not known yet; this only stops a runaway trace early.
        if len(self.nodes) > 8 * MAX_OPERATIONS:
            raise too_large()
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _check_scope(self, nodes: Sequence[int]) -> None:
        if not self._out_of_scope.isdisjoint(nodes):
            raise ValueError(
                "a value from inside a gpufma.loop body is used after the loop; "
                "return it as part of the loop's state"
            )

    def constant(self, type: Type, bits: int) -> int:
        return self.add("constant", type, attr=bits)

    def carry(self, initial: int) -> int:
        return self.append(Node("carry", self.nodes[initial].type, (initial,)))

    def open_loop(self, begin: int, end: int) -> int:
        return self.append(Node("loop", INDEX, (begin, end)))

    def close_loop(self, loop: int, carries: Sequence[int], updates: Sequence[int]) -> list[int]:
        """End the loop, and return the final value of each carry."""
        pairs = (k for pair in zip(carries, updates, strict=True) for k in pair)
        end = self.append(Node("end", INDEX, (loop, *pairs)))
        results = [self.append(Node("result", self.nodes[k].type, (k,))) for k in carries]
        for k in (*carries, *range(loop, end)):
            if self.nodes[k].op not in LEAVES:
                self._out_of_scope.add(k)
                self._known.pop(self.nodes[k], None)
        return results

    def finish(self, outputs: Sequence[int]) -> tuple[Program, list[int]]:
        """The program without dead nodes, and the key of each input that it still has."""
        self._check_scope(outputs)
        live = self.live(outputs)
        leaves = sorted(k for k in live if self.nodes[k].op in LEAVES)
        leaves.sort(key=lambda k: self.nodes[k].op == "constant")
        nodes: list[Node] = []
        keys: list[int] = []
        moved: dict[int, int] = {}
        for k in (*leaves, *sorted(live.difference(leaves))):
            node = self.nodes[k]
            args = node.args
            if node.op == "identity":
                moved[k] = moved[args[0]]
                continue
            if node.op in INPUTS:
                keys.append(node.attr)
                node = node._replace(attr=len(nodes))
            elif node.op == "end":
                args = (args[0], *(i for pair in node.updates if pair[0] in live for i in pair))
            moved[k] = len(nodes)
            nodes.append(node._replace(args=tuple(moved[arg] for arg in args)))
        return Program(nodes, [moved[k] for k in outputs]), keys

    def live(self, outputs: Sequence[int]) -> set[int]:
        """The nodes that `outputs` depend on."""
        update_of = _update_of(self.nodes)
        live: set[int] = set()
        pending = list(outputs)
        while pending:
            k = pending.pop()
            if k not in live:
                live.add(k)
                node = self.nodes[k]
                pending += node.args[:1] if node.op == "end" else node.args
                pending += update_of.get(k, ())
        return live
