"""Operations on signs."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from gpufma.ops import rules
from gpufma.ops.arithmetic import fused, negated
from gpufma.ops.comparisons import EQUAL, ISNAN, LESS
from gpufma.ops.record import Operation, Slope, Symbol, Term, Tracer
from gpufma.ops.selection import WHERE, choose


def _of_copysign(t: Tracer, result: Symbol, x: Sequence[Symbol], d: Sequence[Slope]) -> Slope:
    return fused(t, d[0], t(COPYSIGN, 1, x[0]) * t(COPYSIGN, 1, x[1]), None)


POSITIVE = Operation(
    "positive",
    ("x",),
    "`x` as it is.",
    rule=rules.numeric,
    oracle=lambda mpfr, x: x,
    definition=lambda t, x: x,
    numpy=("positive",),
    public=False,
    moves_bits=True,
)
NEGATIVE = Operation(
    "negative",
    ("x",),
    "`-x`: a float with its sign bit flipped.",
    rule=rules.numeric,
    oracle=lambda mpfr, x: -x,
    integer_definition=lambda t, x: 0 - x,
    derivative=lambda t, result, x, d: negated(d[0]),
    numpy=("negative",),
    on_integers=operator.neg,
    moves_bits=True,
)
ABS = Operation(
    "abs",
    ("x",),
    "`|x|`: a float with its sign bit cleared.",
    rule=rules.numeric,
    oracle=lambda mpfr, x: abs(x),
    integer_definition=lambda t, x: t(WHERE, x < 0, -x, x),
    derivative=lambda t, result, x, d: choose(t, t(LESS, x[0], 0), negated(d[0]), d[0]),
    numpy=("absolute", "fabs"),
    on_integers=abs,
    moves_bits=True,
)
COPYSIGN = Operation(
    "copysign",
    ("a", "b"),
    "`a` with the sign bit of `b`.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, a, b: -abs(a) if b.is_signed() else abs(a),
    derivative=_of_copysign,
    numpy=("copysign",),
    moves_bits=True,
    reads_sign_of=(1,),
)


def _sign(t: Tracer, x: Term) -> Symbol:
    size = t(WHERE, t(EQUAL, x, 0), 0, t(COPYSIGN, 1, x))
    return t(WHERE, t(ISNAN, x), math.nan, size)


def _integer_sign(t: Tracer, x: Symbol) -> Symbol:
    one = t.constant(1, x.type)
    return t(WHERE, x < 0, -one, t(WHERE, x > 0, one, 0))


SIGN = Operation(
    "sign",
    ("x",),
    "-1, +0 or 1; NaN for NaN.",
    rule=rules.numeric,
    oracle=lambda mpfr, x: x if x.is_nan() else (x > 0) - (x < 0),
    definition=_sign,
    integer_definition=_integer_sign,
    numpy=("sign",),
)

SIGNBIT = Operation(
    "signbit",
    ("x",),
    "A mask of what has its sign bit set, as -0 has.",
    rule=rules.predicate,
    oracle=lambda mpfr, x: x.is_signed(),
    definition=lambda t, x: t(COPYSIGN, 1, x) < 0,
    integer_definition=lambda t, x: x < 0,
    numpy=("signbit",),
    moves_bits=True,
)
