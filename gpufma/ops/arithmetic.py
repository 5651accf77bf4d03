"""The operations that round."""

from __future__ import annotations

import operator

from gpufma.core.rounding import Rounding
from gpufma.ops import integers, rules
from gpufma.ops.record import Operation, Slope, Symbol, Term, Tracer


def fused(t: Tracer, slope: Slope, factor: Symbol, rest: Slope) -> Slope:
    """`slope * factor + rest`."""
    if slope is None:
        return rest
    return slope * factor if rest is None else t(FMA, slope, factor, rest)


def negated(slope: Slope) -> Slope:
    return None if slope is None else -slope


def _sum(first: Slope, second: Slope) -> Slope:
    return first if second is None else second if first is None else first + second


def _over(slope: Slope, divisor: Symbol) -> Slope:
    return None if slope is None else slope / divisor


FMA = Operation(
    "fma",
    ("a", "b", "c"),
    """`a * b + c`, exactly, then rounded once.

`rounding` is "nearest_even", "toward_zero", "up" or "down". Operands broadcast and promote as in
NumPy. The result is an Array if one of them is, and NumPy's otherwise.""",
    rule=rules.arithmetic,
    oracle=lambda mpfr, a, b, c: mpfr.fma(a, b, c),
    derivative=lambda t, result, x, d: fused(t, d[0], x[1], fused(t, d[1], x[0], d[2])),
    rounded=True,
)
ADD = Operation(
    "add",
    ("a", "b"),
    "`a + b`, rounded once.",
    rule=rules.numeric,
    oracle=lambda mpfr, a, b: mpfr.add(a, b),
    integer_definition=integers.ADD.applied,
    derivative=lambda t, result, x, d: _sum(*d),
    rounded=True,
    numpy=("add",),
    on_integers=operator.add,
)
SUBTRACT = Operation(
    "subtract",
    ("a", "b"),
    "`a - b`, rounded once.",
    rule=rules.numeric,
    oracle=lambda mpfr, a, b: mpfr.sub(a, b),
    integer_definition=integers.SUBTRACT.applied,
    derivative=lambda t, result, x, d: _sum(d[0], negated(d[1])),
    rounded=True,
    numpy=("subtract",),
    on_integers=operator.sub,
)
MULTIPLY = Operation(
    "multiply",
    ("a", "b"),
    "`a * b`, rounded once.",
    rule=rules.numeric,
    oracle=lambda mpfr, a, b: mpfr.mul(a, b),
    integer_definition=integers.MULTIPLY.applied,
    derivative=lambda t, result, x, d: fused(t, d[0], x[1], fused(t, d[1], x[0], None)),
    rounded=True,
    numpy=("multiply",),
    on_integers=operator.mul,
)
DIVIDE = Operation(
    "divide",
    ("a", "b"),
    "`a / b`, rounded once.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, a, b: mpfr.div(a, b),
    derivative=lambda t, result, x, d: _over(fused(t, d[1], -result, d[0]), x[1]),
    rounded=True,
    numpy=("divide",),
)
SQRT = Operation(
    "sqrt",
    ("x",),
    "The square root, rounded once.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, x: mpfr.sqrt(x),
    derivative=lambda t, result, x, d: _over(d[0], result + result),
    rounded=True,
    numpy=("sqrt",),
)


def _square(t: Tracer, x: Term, rounding: Rounding) -> Symbol:
    return t(MULTIPLY, x, x, rounding=rounding)


SQUARE = Operation(
    "square",
    ("x",),
    "`x * x`, rounded once.",
    rule=rules.numeric,
    oracle=lambda mpfr, x: mpfr.mul(x, x),
    definition=_square,
    rounded=True,
    numpy=("square",),
)

# `astype` is its public form, and gives it the type of its result.
CONVERT = Operation(
    "convert",
    ("x",),
    "A float or an integer in a format, rounded once.",
    rule=rules.numeric,
    oracle=lambda mpfr, x: mpfr.mul(x, 1),
    derivative=lambda t, result, x, d: None if d[0] is None else d[0].astype(result.dtype),
    rounded=True,
    public=False,
)
