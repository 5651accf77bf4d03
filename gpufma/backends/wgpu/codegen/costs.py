"""Roughly how many instructions a program takes, and when its loops must be sliced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpufma.backends.wgpu.codegen.plans import FUSABLE, Plans, variant_of
from gpufma.core.caching import per_program
from gpufma.ir.program import Program
from gpufma.ir.slicing import STEP_BUDGET, Nest, loop_counts, nest_of, steps_of

# Instructions that one element may take in one dispatch. Four such elements are what the runtime's
# budget allows an invocation.
ELEMENT_BUDGET = 1 << 20
# What the table-driven evaluator adds to each step.
_STEP_INSTRUCTIONS = 40

# For one word and for two.
_INSTRUCTIONS = {
    "emulated": (130, 380),
    "emulated sum": (80, 160),
    "widened": (35, 35),
    "native": (8, 16),
    "scaled": (55, 110),
    "scaled sum": (22, 44),
    "divide": (150, 450),
    "sqrt": (170, 420),
    "convert": (60, 110),
    **dict.fromkeys(("floor", "rint", "fmin", "fmax"), (22, 45)),
    **dict.fromkeys(("less", "less_equal", "equal"), (14, 26)),
}


def inlined(program: Program, plans: Plans) -> list[int]:
    """The instructions of each node, as straight code."""
    costs = []
    for node in program.nodes:
        kind = variant_of(node, plans) if node.op in FUSABLE else node.op
        if kind in ("emulated", "scaled") and node.op in ("add", "subtract"):
            kind += " sum"
        words = max((program.nodes[k].type.words for k in node.args), default=1)
        costs.append(_INSTRUCTIONS.get(kind, (1, 2))[max(words, node.type.words) - 1])
    return costs


def table_driven(program: Program) -> list[int]:
    """The instructions of each node, as steps of the evaluator."""
    return [
        cost + _STEP_INSTRUCTIONS * steps
        for cost, steps in zip(inlined(program, {}), steps_of(program))
    ]


@per_program
def slicing_nest(program: Program) -> Nest:
    """Costs under which `ELEMENT_BUDGET` also keeps the steps within theirs, whatever the plans."""
    share_of_step = -(-ELEMENT_BUDGET // STEP_BUDGET)
    costs = zip(table_driven(program), steps_of(program))
    return nest_of(program, [max(cost, share_of_step * steps) for cost, steps in costs])


def needs_slicing(program: Program, inputs: Sequence[Any]) -> bool:
    if not program.loops:
        return False
    return slicing_nest(program).total(loop_counts(program, inputs)) > ELEMENT_BUDGET
