"""Error-free transforms: a rounded result, and what the rounding lost. All round to nearest."""

from __future__ import annotations

from gpufma.ops import rules
from gpufma.ops.arithmetic import ADD, FMA, MULTIPLY, SUBTRACT
from gpufma.ops.comparisons import LESS
from gpufma.ops.record import Operation, Symbol, Term, Tracer
from gpufma.ops.selection import WHERE


def _two_prod(t: Tracer, a: Term, b: Term) -> tuple[Symbol, Symbol]:
    product = t(MULTIPLY, a, b)
    return product, t(FMA, a, b, -product)


def _fast_two_sum(t: Tracer, a: Term, b: Term) -> tuple[Symbol, Symbol]:
    total = t(ADD, a, b)
    return total, t(SUBTRACT, b, total - a)


def _two_sum(t: Tracer, first: Term, second: Term) -> tuple[Symbol, Symbol]:
    """Knuth's six operations need no comparison, but overflow next to the largest value."""
    a, b = t.alike(first, second)
    swap = t(LESS, abs(a), abs(b))
    return _fast_two_sum(t, t(WHERE, swap, b, a), t(WHERE, swap, a, b))


TWO_PROD = Operation(
    "two_prod",
    ("a", "b"),
    """`(p, e)` with `p = a * b` rounded, and `p + e == a * b` exactly.

Exact if `p` is finite and the last places of `a` and `b` multiply to no less than the smallest
subnormal. That holds if `a * b` is 0, or `|a * b| >= 2**(emin + precision)`.""",
    rule=rules.arithmetic,
    oracle=lambda mpfr, a, b: (mpfr.mul(a, b), mpfr.fms(a, b, mpfr.mul(a, b))),
    definition=_two_prod,
    results=2,
)
FAST_TWO_SUM = Operation(
    "fast_two_sum",
    ("a", "b"),
    """As `two_sum`, in three operations.

Exact if the sum is finite, and `a` is 0 or its exponent is at least that of `b`, as it is when
`|a| >= |b|`.""",
    rule=rules.arithmetic,
    oracle=lambda mpfr, a, b: (mpfr.add(a, b), mpfr.sub(b, mpfr.sub(mpfr.add(a, b), a))),
    definition=_fast_two_sum,
    results=2,
)
TWO_SUM = Operation(
    "two_sum",
    ("a", "b"),
    "`(s, e)` with `s = a + b` rounded, and `s + e == a + b` exactly whenever `s` is finite.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, a, b: FAST_TWO_SUM.oracle(mpfr, *((b, a) if abs(a) < abs(b) else (a, b))),
    definition=_two_sum,
    results=2,
)
