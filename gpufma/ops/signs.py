"""Operations on the sign bit alone."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from gpufma.ops import rules
from gpufma.ops.arithmetic import fused, negated
from gpufma.ops.comparisons import LESS
from gpufma.ops.record import Operation, Slope, Symbol, Tracer
from gpufma.ops.selection import choose


def _of_copysign(t: Tracer, result: Symbol, x: Sequence[Symbol], d: Sequence[Slope]) -> Slope:
    return fused(t, d[0], t(COPYSIGN, 1, x[0]) * t(COPYSIGN, 1, x[1]), None)


POSITIVE = Operation(
    "positive",
    ("x",),
    "`x` as it is.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, x: x,
    definition=lambda t, x: x,
    public=False,
    moves_bits=True,
)
NEGATIVE = Operation(
    "negative",
    ("x",),
    "`x` with its sign bit flipped.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, x: -x,
    derivative=lambda t, result, x, d: negated(d[0]),
    numpy=("negative",),
    on_integers=operator.neg,
    moves_bits=True,
)
ABS = Operation(
    "abs",
    ("x",),
    "`x` with its sign bit cleared.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, x: abs(x),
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
