"""Operations that choose one of their operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from gpufma.ops import rules
from gpufma.ops.comparisons import EQUAL, ISNAN
from gpufma.ops.record import Operation, Slope, Symbol, Term, Tracer


def choose(t: Tracer, mask: Symbol, first: Slope, second: Slope) -> Symbol:
    """`where`, of slopes."""
    return t(WHERE, mask, 0 if first is None else first, 0 if second is None else second)


def _of_the_chosen(t: Tracer, result: Symbol, x: Sequence[Symbol], d: Sequence[Slope]) -> Slope:
    return choose(t, t(EQUAL, result, x[0]), d[0], d[1])


WHERE = Operation(
    "where",
    ("mask", "x", "y"),
    "The bits of `x` where `mask` is true, and of `y` elsewhere.",
    rule=rules.selection,
    oracle=lambda mpfr, mask, x, y: x if mask else y,
    derivative=lambda t, result, x, d: choose(t, x[0], d[1], d[2]),
    moves_bits=True,
)
FMIN = Operation(
    "fmin",
    ("a", "b"),
    "The lesser one. A NaN is ignored, and -0 is below +0.",
    rule=rules.numeric,
    oracle=lambda mpfr, a, b: mpfr.minnum(a, b),
    integer_definition=lambda t, a, b: t(WHERE, b < a, b, a),
    derivative=_of_the_chosen,
    numpy=("fmin",),
    on_integers=min,
)
FMAX = Operation(
    "fmax",
    ("a", "b"),
    "The greater one. A NaN is ignored, and -0 is below +0.",
    rule=rules.numeric,
    oracle=lambda mpfr, a, b: mpfr.maxnum(a, b),
    integer_definition=lambda t, a, b: t(WHERE, a < b, b, a),
    derivative=_of_the_chosen,
    numpy=("fmax",),
    on_integers=max,
)


def _unless_nan(op: Operation, t: Tracer, first: Term, second: Term) -> Symbol:
    chosen, (a, b) = t(op, first, second), t.alike(first, second)
    return t(WHERE, t(ISNAN, a) | t(ISNAN, b), math.nan, chosen)


MINIMUM = Operation(
    "minimum",
    ("a", "b"),
    "The lesser one, or NaN if either is. -0 is below +0.",
    rule=rules.numeric,
    oracle=lambda mpfr, a, b: a + b if a.is_nan() or b.is_nan() else mpfr.minnum(a, b),
    definition=partial(_unless_nan, FMIN),
    integer_definition=FMIN.applied,
    numpy=("minimum",),
    on_integers=min,
)

MAXIMUM = Operation(
    "maximum",
    ("a", "b"),
    "The greater one, or NaN if either is. -0 is below +0.",
    rule=rules.numeric,
    oracle=lambda mpfr, a, b: a + b if a.is_nan() or b.is_nan() else mpfr.maxnum(a, b),
    definition=partial(_unless_nan, FMAX),
    integer_definition=FMAX.applied,
    numpy=("maximum",),
    on_integers=max,
)

CLIP = Operation(
    "clip",
    ("x", "min", "max"),
    "`minimum(maximum(x, min), max)`. A bound may be a keyword, None or left out.",
    rule=rules.numeric,
    oracle=lambda mpfr, x, low, high: MINIMUM.oracle(mpfr, MAXIMUM.oracle(mpfr, x, low), high),
    definition=lambda t, x, low, high: t(MINIMUM, t(MAXIMUM, x, low), high),
)
