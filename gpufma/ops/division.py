"""Integer division with NumPy's values: it rounds down, and by zero it gives 0."""

from __future__ import annotations

import operator

from gpufma.core.types import require_integer, unsigned
from gpufma.ops import rules
from gpufma.ops.comparisons import EQUAL
from gpufma.ops.integers import QUOTIENT
from gpufma.ops.record import Operation, Symbol, Term, Tracer
from gpufma.ops.selection import WHERE


def _floor_divide(t: Tracer, dividend: Term, divisor: Term) -> Symbol:
    """With opposite signs, it is the complement of `(|a| - 1) // |b|`."""
    a, b = t.alike(dividend, divisor)
    element = require_integer(a.type)
    if not element.signed:
        return t(WHERE, t(EQUAL, b, 0), 0, t(QUOTIENT, a, b))
    flip = t(WHERE, t(EQUAL, a, 0), 0, (a ^ b) >> element.width - 1)
    sizes = (t.view(x, unsigned(element)) for x in (abs(a) + flip, abs(b)))
    return t(WHERE, t(EQUAL, b, 0), 0, t.view(t(QUOTIENT, *sizes), element) ^ flip)


def _remainder(t: Tracer, dividend: Term, divisor: Term) -> Symbol:
    a, b = t.alike(dividend, divisor)
    return t(WHERE, t(EQUAL, b, 0), 0, a - _floor_divide(t, a, b) * b)


FLOOR_DIVIDE = Operation(
    "floor_divide",
    ("a", "b"),
    "`a // b`.",
    rule=rules.integral,
    oracle=lambda _, a, b: a // b if b else 0,
    definition=_floor_divide,
    numpy=("floor_divide",),
    public=False,
    on_integers=operator.floordiv,
)

REMAINDER = Operation(
    "remainder",
    ("a", "b"),
    "`a % b`, which has the sign of `b`.",
    rule=rules.integral,
    oracle=lambda _, a, b: a % b if b else 0,
    definition=_remainder,
    numpy=("remainder",),
    public=False,
    on_integers=operator.mod,
)
