"""Estimates the host's time for a job, in passes of a simple NumPy operation over one element."""

from __future__ import annotations

from collections.abc import Sequence

from gpufma.backends.reference.floats import estimates
from gpufma.core.caching import per_program
from gpufma.core.types import FLOAT32, FLOAT64, Bits, Rounding
from gpufma.ir.jobs import Extreme, Sum
from gpufma.ir.program import LEAVES, ROUNDED, Node, Program

_CALL = 2000  # elements that take as long as starting a pass


def _node_passes(node: Node) -> int:
    if node.op not in ROUNDED:
        return 0 if node.op in LEAVES else 3
    nearest = node.attr == Rounding.NEAREST_EVEN
    if nearest and node.type in (FLOAT32, FLOAT64):
        return 8 if node.op == "fma" else 1
    return 60 if node.type is FLOAT64 else 30


@per_program
def _by_loops(program: Program) -> dict[tuple[int, ...], int]:
    """The passes under each nest of loops, which is named by the inputs that hold its counts."""
    found: dict[tuple[int, ...], int] = {}
    nest: tuple[int, ...] = ()
    for node in program.nodes:
        if node.op in ("loop", "end"):
            nest = (*nest, node.args[1]) if node.op == "loop" else nest[:-1]
        else:
            found[nest] = found.get(nest, 0) + _node_passes(node)
    return found


def passes_each(program: Program, inputs: Sequence[Bits]) -> int:
    total = 0
    for nest, each in _by_loops(program).items():
        for count in nest:
            each *= int(inputs[count])
        total += each
    return total


def passes(program: Program, inputs: Sequence[Bits], elements: int) -> int:
    return passes_each(program, inputs) * (elements + _CALL)


def reduction_passes(job: Sum | Extreme, terms: int) -> int:
    if isinstance(job, Extreme):
        return terms
    if estimates.applies(job, terms):
        return terms * len(job.terms) * 4
    needs_two_prod = len(job.terms[0]) == 2 and FLOAT64 in job.operands[: job.varying]
    return terms * len(job.terms) * (50 if needs_two_prod else 14)
