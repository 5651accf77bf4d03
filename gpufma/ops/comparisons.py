"""Comparisons and tests, which give masks. A NaN is neither less, equal nor greater."""

from __future__ import annotations

from gpufma.ops import integers, rules
from gpufma.ops.logic import NOT
from gpufma.ops.record import Operation, zero

LESS = Operation(
    "less",
    ("a", "b"),
    "The mask `a < b`.",
    rule=rules.predicate,
    oracle=lambda mpfr, a, b: a < b,
    integer_definition=integers.LESS.applied,
    derivative=zero,
    numpy=("less",),
)
LESS_EQUAL = Operation(
    "less_equal",
    ("a", "b"),
    "The mask `a <= b`.",
    rule=rules.predicate,
    oracle=lambda mpfr, a, b: a <= b,
    integer_definition=lambda t, a, b: ~(b < a),
    derivative=zero,
    numpy=("less_equal",),
)
EQUAL = Operation(
    "equal",
    ("a", "b"),
    "The mask `a == b`.",
    rule=rules.equality,
    oracle=lambda mpfr, a, b: a == b,
    integer_definition=integers.EQUAL.applied,
    derivative=zero,
    numpy=("equal",),
)
GREATER = Operation(
    "greater",
    ("a", "b"),
    "The mask `a > b`.",
    rule=rules.predicate,
    oracle=lambda mpfr, a, b: a > b,
    definition=lambda t, a, b: t(LESS, b, a),
    numpy=("greater",),
)
GREATER_EQUAL = Operation(
    "greater_equal",
    ("a", "b"),
    "The mask `a >= b`.",
    rule=rules.predicate,
    oracle=lambda mpfr, a, b: a >= b,
    definition=lambda t, a, b: t(LESS_EQUAL, b, a),
    numpy=("greater_equal",),
)
NOT_EQUAL = Operation(
    "not_equal",
    ("a", "b"),
    "The mask `a != b`, which is true for NaN.",
    rule=rules.equality,
    oracle=lambda mpfr, a, b: a != b,
    definition=lambda t, a, b: t(NOT, t(EQUAL, a, b)),
    numpy=("not_equal",),
)
ISNAN = Operation(
    "isnan",
    ("x",),
    "A mask of the NaNs.",
    rule=rules.predicate,
    oracle=lambda mpfr, x: x.is_nan(),
    integer_definition=lambda t, x: t(EQUAL, x, ~x),
    derivative=zero,
    numpy=("isnan",),
)
ISFINITE = Operation(
    "isfinite",
    ("x",),
    "A mask of what is neither infinite nor NaN.",
    rule=rules.predicate,
    oracle=lambda mpfr, x: x.is_finite(),
    integer_definition=lambda t, x: t(EQUAL, x, x),
    derivative=zero,
    numpy=("isfinite",),
)

ISINF = Operation(
    "isinf",
    ("x",),
    "A mask of the infinities.",
    rule=rules.predicate,
    oracle=lambda mpfr, x: x.is_infinite(),
    definition=lambda t, x: ~(t(ISFINITE, x) | t(ISNAN, x)),
    numpy=("isinf",),
)
