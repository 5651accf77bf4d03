"""Estimates the host's time for a job, in passes of a simple NumPy operation over one element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from gpufma.backends.memory import View
from gpufma.backends.reference.floats import estimates
from gpufma.core.caching import per_program
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT32, FLOAT64
from gpufma.ir.jobs import Job, Map, Sum
from gpufma.ir.program import Apply, Program, Statement
from gpufma.ir.slicing import Nest, loop_counts, nest_of

_CALL = 2000  # elements that take as long as starting a pass


def _statement_passes(program: Program, statement: Statement) -> int:
    if not isinstance(statement, Apply) or not statement.op.rounded:
        return 3
    element = program.types[statement.result]
    if statement.rounding == Rounding.NEAREST_EVEN and element in (FLOAT32, FLOAT64):
        return 8 if len(statement.args) == 3 else 1
    return 60 if element is FLOAT64 else 30


@per_program
def nest(program: Program) -> Nest:
    return nest_of(program, partial(_statement_passes, program))


def passes(job: Job, operands: Sequence[View], results: int) -> int:
    """For so many results. Of the operands' data, only the counts of loops matter."""
    each = nest(job.program).total(loop_counts(job.program, operands))
    if isinstance(job, Map):
        return each * (results + _CALL)
    terms = math.prod(operands[0].shape)
    if not isinstance(job, Sum):
        return terms * (each + 1)
    needs_two_prod = len(job.terms[0]) == 2 and FLOAT64 in job.factors
    summing = 4 if estimates.applies(job, terms) else 50 if needs_two_prod else 14
    return terms * (each + summing * len(job.terms))
