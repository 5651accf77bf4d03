"""Operations that choose one of their operands."""

from __future__ import annotations

from collections.abc import Sequence

from gpufma.ops import rules
from gpufma.ops.comparisons import EQUAL
from gpufma.ops.record import Operation, Slope, Symbol, Tracer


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
    rule=rules.arithmetic,
    oracle=lambda mpfr, a, b: mpfr.minnum(a, b),
    derivative=_of_the_chosen,
    numpy=("fmin",),
    on_integers=min,
)
FMAX = Operation(
    "fmax",
    ("a", "b"),
    "The greater one. A NaN is ignored, and -0 is below +0.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, a, b: mpfr.maxnum(a, b),
    derivative=_of_the_chosen,
    numpy=("fmax",),
    on_integers=max,
)
