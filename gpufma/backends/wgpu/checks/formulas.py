"""The formulas that show a driver's flaws, with their cases and answers."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from gpufma.backends.reference import evaluator as host
from gpufma.core import cases
from gpufma.core.binary import Bits
from gpufma.core.types import Format
from gpufma.ir.program import Program
from gpufma.ir.tracing import trace_function
from gpufma.ir.values import Value, active
from gpufma.ops.arithmetic import FMA

NAMES = ("TwoProd fma", "multiply", "uncontracted a*b+c", "TwoSum")


def formulas(a: Value, b: Value, c: Value) -> tuple[Value, ...]:
    return active().apply(FMA, [a, b, c]), a * b, a * b + c, b - ((a + b) - a)


class Batch(NamedTuple):
    program: Program
    operands: Bits
    groups: Bits  # for each case, "ordinary" or the guard that would cover it
    expected: Bits


@cache
def batch_of(fmt: Format) -> Batch:
    two = fmt.one + fmt.min_normal
    specials = cases.every_triple(fmt, [0, two, fmt.infinity - 1, fmt.infinity, fmt.nan])
    groups = {
        "ordinary": cases.ordinary(fmt, 500),
        "zero_sign": cases.every_triple(fmt, [0, fmt.one]),
        "subnormals": cases.tiny(fmt, 300),
        "specials": np.hstack([specials, cases.huge(fmt, 100)]),
    }
    program = trace_function(formulas, [fmt] * 3).program
    operands = np.hstack(list(groups.values()))
    expected = np.empty((len(NAMES), operands.shape[1]), fmt.bits)
    host.run(program, list(operands), list(expected))
    labels = np.repeat(list(groups), [group.shape[1] for group in groups.values()])
    return Batch(program, operands, labels, expected)
