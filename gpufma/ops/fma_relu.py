"""A fused multiply-add with the activation that usually follows it."""

from __future__ import annotations

from gpufma.core.rounding import Rounding
from gpufma.ops import rules
from gpufma.ops.arithmetic import FMA
from gpufma.ops.comparisons import LESS_EQUAL
from gpufma.ops.record import Operation, Symbol, Term, Tracer
from gpufma.ops.selection import WHERE


def _definition(t: Tracer, a: Term, b: Term, c: Term, rounding: Rounding) -> Symbol:
    result = t(FMA, a, b, c, rounding=rounding)
    return t(WHERE, t(LESS_EQUAL, result, 0), 0, result)


FMA_RELU = Operation(
    "fma_relu",
    ("a", "b", "c"),
    "`fma(a, b, c)`, with +0 in place of a negative result or -0. NaN stays NaN.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, a, b, c: 0 if mpfr.fma(a, b, c) <= 0 else mpfr.fma(a, b, c),
    definition=_definition,
    rounded=True,
)
