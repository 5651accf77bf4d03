"""Rounding to an integer in the same format, which is always exact."""

from __future__ import annotations

from gpufma.core import cases
from gpufma.ops import rules
from gpufma.ops.record import Operation, zero

FLOOR = Operation(
    "floor",
    ("x",),
    "The greatest integer that is not above `x`.",
    rule=rules.numeric,
    oracle=lambda mpfr, x: mpfr.rint_floor(x),
    integer_definition=lambda t, x: x,
    derivative=zero,
    numpy=("floor",),
    cases=cases.near_integers,
)
RINT = Operation(
    "rint",
    ("x",),
    "The integer nearest to `x`, ties to even.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, x: mpfr.rint(x),
    derivative=zero,
    numpy=("rint",),
    cases=cases.near_integers,
)
CEIL = Operation(
    "ceil",
    ("x",),
    "The least integer that is not below `x`.",
    rule=rules.numeric,
    oracle=lambda mpfr, x: mpfr.rint_ceil(x),
    integer_definition=lambda t, x: x,
    derivative=zero,
    numpy=("ceil",),
    cases=cases.near_integers,
)
TRUNC = Operation(
    "trunc",
    ("x",),
    "`x` without its fraction.",
    rule=rules.numeric,
    oracle=lambda mpfr, x: mpfr.rint_trunc(x),
    integer_definition=lambda t, x: x,
    derivative=zero,
    numpy=("trunc",),
    cases=cases.near_integers,
)
