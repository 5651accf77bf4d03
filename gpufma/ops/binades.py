"""Operations that take a float apart, scale it, or step to its neighbour."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from gpufma.core.rounding import Rounding
from gpufma.core.types import INT32, Format, require_format, require_integer, unsigned
from gpufma.ops import rules
from gpufma.ops.arithmetic import MULTIPLY
from gpufma.ops.comparisons import EQUAL, ISNAN
from gpufma.ops.record import Operation, Slope, Symbol, Term, Tracer, zero
from gpufma.ops.selection import FMAX, FMIN, WHERE

_REACH = 1 << 12  # a longer exponent changes no result
_MPFR_UP, _MPFR_DOWN = 2, 3


def _power_of_two(t: Tracer, exponent: Symbol, fmt: Format) -> Symbol:
    """It must be normal."""
    return t.view(t.view(exponent + fmt.bias, unsigned(fmt)) << fmt.fraction_bits, fmt)


def _clipped(t: Tracer, x: Symbol, least: int, greatest: int) -> Symbol:
    return t(FMIN, t(FMAX, x, least), greatest)


def _parts(t: Tracer, x: Symbol) -> tuple[Symbol, Symbol, Symbol]:
    """Whether `x` is finite and not 0; if so, the bits of its sign and fraction once it is
    normalised, and the exponent of its leading one.
    """
    fmt = require_format(x.type)
    magnitude = t.view(x, unsigned(fmt)) & fmt.magnitude
    lift = t(WHERE, magnitude < fmt.min_normal, t.constant(fmt.precision, INT32), 0)
    bits = t.view(x * _power_of_two(t, lift, fmt), unsigned(fmt))
    exponent = t.view(bits >> fmt.fraction_bits & fmt.max_field, INT32) - lift - fmt.bias
    return magnitude - 1 < fmt.infinity - 1, bits & (fmt.sign | fmt.min_normal - 1), exponent


def _ldexp(t: Tracer, x: Symbol, n: Symbol, rounding: Rounding) -> Symbol:
    """As much of the exponent as keeps `x` normal is exact. One product does the rest."""
    fmt, (is_regular, fraction, own) = require_format(x.type), _parts(t, x)
    least = max(require_integer(n.type).least, -_REACH)
    total = own + t.view(_clipped(t, n, least, _REACH), INT32)
    first = _clipped(t, total, 1 - fmt.bias, fmt.bias)
    normal = fraction | t.view(_power_of_two(t, first, fmt), fraction.type)
    rest = _power_of_two(t, _clipped(t, total - first, -fmt.precision - 1, 1), fmt)
    return t(MULTIPLY, t(WHERE, is_regular, t.view(normal, fmt), x), rest, rounding=rounding)


def _significand(t: Tracer, x: Symbol) -> Symbol:
    fmt, (is_regular, fraction, _) = require_format(x.type), _parts(t, x)
    special = t(WHERE, t(ISNAN, x), math.nan, x)
    return t(WHERE, is_regular, t.view(fraction | fmt.one - fmt.min_normal, fmt), special)


def _exponent(t: Tracer, x: Symbol) -> Symbol:
    is_regular, _, exponent = _parts(t, x)
    return t(WHERE, is_regular, exponent + 1, 0)


def _nextafter(t: Tracer, x: Symbol, toward: Symbol) -> Symbol:
    fmt = require_format(x.type)
    bits, target = (t.view(value, unsigned(fmt)) for value in (x, toward))
    moved = t(WHERE, (x < toward) ^ (x < 0), bits + 1, bits - 1)
    moved = t(WHERE, t(EQUAL, x, 0), target & fmt.sign | 1, moved)
    found = t(WHERE, t(EQUAL, x, toward), toward, t.view(moved, fmt))
    return t(WHERE, t(ISNAN, x) | t(ISNAN, toward), math.nan, found)


def _nextafter_by_mpfr(mpfr: Any, x: Any, toward: Any) -> object:
    """A tiny step, rounded onwards. A huge number stands in for an infinity."""
    if not (x < toward or x > toward):
        return toward if x == toward else x + toward
    directed, huge = mpfr.copy(), type(x)(2) ** _REACH
    directed.round = _MPFR_UP if x < toward else _MPFR_DOWN
    return directed.add(max(min(x, huge), -huge), (1 if x < toward else -1) / huge)


def _of_ldexp(t: Tracer, result: Symbol, x: Sequence[Symbol], d: Sequence[Slope]) -> Slope:
    return None if d[0] is None else t(LDEXP, d[0], x[1])


def _of_significand(t: Tracer, result: Symbol, x: Sequence[Symbol], d: Sequence[Slope]) -> Slope:
    return None if d[0] is None else t(LDEXP, d[0], -t(EXPONENT, x[0]))


def _frexp(t: Tracer, x: Term) -> tuple[Symbol, Symbol]:
    return t(SIGNIFICAND, x), t(EXPONENT, x)


LDEXP = Operation(
    "ldexp",
    ("x", "n"),
    "`x * 2**n` for an integer `n`, rounded once.",
    rule=rules.scaling,
    oracle=lambda mpfr, x, n: mpfr.mul(x, type(x)(2) ** max(min(n, _REACH), -_REACH)),
    derivative=_of_ldexp,
    definition=_ldexp,
    rounded=True,
    numpy=("ldexp",),
)

SIGNIFICAND = Operation(
    "significand",
    ("x",),
    "The first result of `frexp`.",
    rule=rules.arithmetic,
    oracle=lambda mpfr, x: math.frexp(x)[0],
    derivative=_of_significand,
    definition=_significand,
    public=False,
)

EXPONENT = Operation(
    "exponent",
    ("x",),
    "The second result of `frexp`.",
    rule=rules.measuring,
    oracle=lambda mpfr, x: math.frexp(x)[1],
    derivative=zero,
    definition=_exponent,
    public=False,
)

FREXP = Operation(
    "frexp",
    ("x",),
    """`(m, e)` with `x == m * 2**e`, where `0.5 <= |m| < 1` and `e` is an int32.

For zeros, infinities and NaN, `m` is `x` and `e` is 0.""",
    rule=rules.arithmetic,
    oracle=lambda mpfr, x: math.frexp(x),
    definition=_frexp,
    results=2,
    numpy=("frexp",),
)

NEXTAFTER = Operation(
    "nextafter",
    ("x", "toward"),
    "The neighbour of `x` on the side of `toward`, or `toward` if they are equal.",
    rule=rules.arithmetic,
    oracle=_nextafter_by_mpfr,
    derivative=lambda t, result, x, d: d[0],
    definition=_nextafter,
    numpy=("nextafter",),
)
