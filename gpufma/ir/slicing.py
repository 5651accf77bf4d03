"""Spreads long loops over several dispatches.

Mesa 22.3 silently ends an invocation after 65,535 iterations in all, and real GPUs are reset after
a long dispatch. `resumable` rewrites a program so that each loop runs a given range from a saved
state, and `schedule` lists the ranges. The code outside the loops is simply computed again each
time; only the last dispatch's outputs mean anything.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpufma.core.types import INDEX, MASK, Type
from gpufma.ir.program import LEAVES, Builder, Node, Program

# Steps of the table-driven evaluator that one element may take in one dispatch. An invocation that
# can take this many has at most four elements.
STEP_BUDGET = 16_000


class Slice(NamedTuple):
    """What one loop does in one dispatch. The default hands its initial state on."""

    begin: int = 0
    end: int = 0
    resume: bool = False  # start from the saved state
    advance: bool = True  # save the new state; false while an inner loop is unfinished


_SLICE_TYPES = (INDEX, INDEX, MASK, MASK)


@dataclass
class Nest:
    """A loop, or the whole program, with the loops directly inside it."""

    loop: int = -1  # loops are numbered in the order in which they start
    cost: int = 0  # of one iteration, without the inner loops' iterations
    inner: list[Nest] = field(default_factory=list)

    def total(self, counts: Sequence[int]) -> int:
        """The cost of one iteration, given each loop's count."""
        return self.cost + sum(counts[n.loop] * n.total(counts) for n in self.inner)

    def once(self) -> int:
        """The cost if every loop runs once."""
        return self.cost + sum(n.cost for n in self.descendants())

    def descendants(self) -> Iterator[Nest]:
        for nest in self.inner:
            yield nest
            yield from nest.descendants()


def steps_of(program: Program) -> list[int]:
    """For each node, an upper bound on the steps that it takes."""

    def steps(node: Node) -> int:
        if node.op in ("loop", "end"):
            return 4 if node.op == "loop" else 2 * len(node.updates)
        # A step holds one constant, and each further one takes a step of its own. An operation
        # that runs as an fma brings one.
        constants = sum(program.nodes[arg].op == "constant" for arg in node.args)
        return max(constants + (node.op in ("add", "subtract", "multiply")), 1)

    return [0 if node.op in LEAVES else steps(node) for node in program.nodes]


def nest_of(program: Program, costs: Sequence[int]) -> Nest:
    """The program's loops, each with the `costs` of its own body's nodes."""
    stack, numbers = [Nest()], itertools.count()
    for node, cost in zip(program.nodes, costs, strict=True):
        stack[-1].cost += cost
        if node.op == "loop":  # it costs on entry, and again in each iteration
            stack[-1].inner.append(Nest(next(numbers), cost))
            stack.append(stack[-1].inner[-1])
        elif node.op == "end":
            stack.pop()
    return stack[0]


def loop_counts(program: Program, inputs: Sequence[Any]) -> list[int]:
    return [int(inputs[program.nodes[k].args[1]]) for k in sorted(program.loops)]


def schedule(nest: Nest, counts: Sequence[int], budget: int) -> Iterator[dict[int, Slice]]:
    """For each dispatch, the slices of the loops in `nest`; they cost about `budget`."""
    finished: dict[int, Slice] = {}
    for child in nest.inner:
        count, cost = counts[child.loop], child.total(counts)
        if cost <= budget or not child.inner or not count:
            whole = {n.loop: Slice(0, counts[n.loop]) for n in child.descendants()}
            stride = max(budget // cost, 1)
            for begin in range(0, max(count, 1), stride):
                own = Slice(begin, min(begin + stride, count), begin > 0)
                yield {**finished, child.loop: own, **whole}
        else:
            inner_done = {n.loop: Slice(resume=True) for n in child.inner}
            for i in range(count):
                for slices in schedule(child, counts, budget):
                    yield {**finished, child.loop: Slice(i, i + 1, i > 0, False), **slices}
                yield {**finished, child.loop: Slice(i, i + 1, i > 0), **inner_done}
        finished[child.loop] = Slice(resume=True)


class Resumable(NamedTuple):
    """The outputs are the original ones, then the new value of each saved input."""

    program: Program
    # For each input: ("input", position), ("slice", loop, field of Slice) or ("saved", slot).
    sources: list[tuple[str, int] | tuple[str, int, int]]


def resumable(program: Program) -> Resumable:
    builder = Builder()
    sources: list[tuple[str, int] | tuple[str, int, int]] = []

    def new_input(source: tuple[str, int] | tuple[str, int, int], type: Type, op: str) -> int:
        sources.append(source)
        return builder.add(op, type, attr=len(sources) - 1)

    def where(*args: int) -> int:
        return builder.add("where", builder.nodes[args[1]].type, args)

    carries = [k for k, node in enumerate(program.nodes) if node.op == "carry"]
    slots = [program.nodes[k].type for k in carries]
    saved = {k: new_input(("saved", slot), slots[slot], "input") for slot, k in enumerate(carries)}
    moved: dict[int, int] = {}
    pending: list[tuple[int, dict[int, int], dict[int, int]]] = []
    for k, node in enumerate(program.nodes):
        if node.op in ("input", "table"):
            moved[k] = new_input(("input", node.attr), node.type, node.op)
        elif node.op == "loop":
            begin, end, resume, advance = (
                new_input(("slice", sorted(program.loops).index(k), part), type, "input")
                for part, type in enumerate(_SLICE_TYPES)
            )
            starts = {
                c: where(resume, saved[c], moved[program.nodes[c].args[0]])
                for c, _ in program.nodes[program.loops[k]].updates
            }
            moved.update({c: builder.carry(start) for c, start in starts.items()})
            # The states of inner loops leave through this one as further carries.
            inner = {c: builder.carry(saved[c]) for c in carries if k < c < program.loops[k]}
            moved[k] = builder.open_loop(begin, end)
            pending.append((advance, starts, inner))
        elif node.op == "end":
            advance, starts, inner = pending.pop()
            results = builder.close_loop(
                moved[node.args[0]],
                [*(moved[c] for c in starts), *inner.values()],
                [*(moved[update] for _, update in node.updates), *(saved[c] for c in inner)],
            )
            moved.update(zip(starts, results))
            saved.update({c: where(advance, moved[c], start) for c, start in starts.items()})
            saved.update(zip(inner, results[len(starts) :]))
        elif node.op == "result":
            moved[k] = moved[node.args[0]]
        elif node.op != "carry":
            moved[k] = builder.add(node.op, node.type, [moved[arg] for arg in node.args], node.attr)
    sliced, keys = builder.finish([*(moved[k] for k in program.outputs), *saved.values()])
    return Resumable(sliced, [sources[key] for key in keys])
