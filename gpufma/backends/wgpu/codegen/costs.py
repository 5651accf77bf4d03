"""Roughly how many instructions a program takes, and when its loops must be sliced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from gpufma.backends.wgpu.codegen.plans import FUSABLE, Plans, variant_of
from gpufma.backends.wgpu.codegen.primitives import PRIMITIVES
from gpufma.core.caching import per_program
from gpufma.ir.program import Apply, Lookup, Loop, Program, Statement, read
from gpufma.ir.slicing import Nest, loop_counts, nest_of
from gpufma.ops.arithmetic import ADD, CONVERT, FMA, SUBTRACT

# Steps of the table-driven evaluator that one element may take in one dispatch. An invocation that
# can take this many has at most four elements, and Mesa 22.3 stops it after 65,535.
STEP_BUDGET = 16_000
# Instructions that one element may take in one dispatch. Four such elements are what the runtime's
# budget allows an invocation.
ELEMENT_BUDGET = 1 << 20
# What the table-driven evaluator adds to each step.
_STEP_INSTRUCTIONS = 40
# For one word and for two.
_HARDWARE = {"widened": (35, 35), "native": (8, 16), "scaled": (55, 110)}
_SCALED_SUM = (22, 44)

Cost = Callable[[Statement], int]


def inlined(program: Program, plans: Plans, statement: Statement) -> int:
    """As straight code; for a loop, without its body."""
    if isinstance(statement, Loop):
        return 2 + 2 * sum(program.types[carry.current].words for carry in statement.carries)
    words = max(program.types[k].words for k in (statement.result, *read(statement)))
    if isinstance(statement, Lookup):
        return words
    variant = variant_of(program, statement, plans)
    if variant == "emulated":
        return PRIMITIVES[statement.op].instructions[words - 1]
    is_scaled_sum = variant == "scaled" and statement.op in (ADD, SUBTRACT)
    return (_SCALED_SUM if is_scaled_sum else _HARDWARE[variant])[words - 1]


def code_size(program: Program, plans: Plans) -> int:
    """Of the straight code for one element."""
    leaves = program.types[: len(program.inputs) + len(program.constants)]
    return sum(t.words for t in leaves) + nest_of(program, partial(inlined, program, plans)).once()


def steps(program: Program, statement: Statement) -> int:
    """An upper bound on the evaluator's steps; for a loop, on entry or in each turn."""
    if isinstance(statement, Loop):
        return 3 + statement.stops + 2 * len(statement.carries)
    # A step holds one constant, and each further one takes a step of its own. An operation that
    # runs as an fma brings one, and a conversion may go through float64.
    op = statement.op if isinstance(statement, Apply) else None
    constants = sum(k in program.constants for k in read(statement))
    return max(constants + (op in FUSABLE and op is not FMA), 1) + (op is CONVERT)


def table_driven(program: Program, statement: Statement) -> int:
    """As steps of the evaluator."""
    return inlined(program, {}, statement) + _STEP_INSTRUCTIONS * steps(program, statement)


@per_program
def slicing_nest(program: Program) -> Nest:
    """Costs under which `ELEMENT_BUDGET` also keeps the steps within theirs, whatever the plans."""
    share_of_step = -(-ELEMENT_BUDGET // STEP_BUDGET)
    return nest_of(
        program, lambda s: max(table_driven(program, s), share_of_step * steps(program, s))
    )


def needs_slicing(program: Program, inputs: Sequence[object]) -> bool:
    if not program.loops:
        return False
    return slicing_nest(program).total(loop_counts(program, inputs)) > ELEMENT_BUDGET
