"""MPFR as the outside oracle. Everything here takes and returns bits."""

from fractions import Fraction
from functools import cache

import gmpy2
import numpy as np

from gpufma.core import cases
from gpufma.core.rounding import ROUNDINGS
from gpufma.core.types import FORMATS, format_of

MODES = list(ROUNDINGS)
ALL_FORMATS = list(FORMATS.values())
ARITY = {"fma": 3, "add": 2, "subtract": 2, "multiply": 2, "divide": 2, "sqrt": 1}

_MPFR_MODES = {
    "nearest_even": gmpy2.RoundToNearest,
    "toward_zero": gmpy2.RoundToZero,
    "up": gmpy2.RoundUp,
    "down": gmpy2.RoundDown,
}
_MPFR_NAMES = {"subtract": "sub", "multiply": "mul", "divide": "div"}
# Precision, emin and emax, as MPFR counts them, and the canonical NaN.
_MPFR_FORMATS = {
    "float16": (11, -23, 16, 0x7E00),
    "bfloat16": (8, -132, 128, 0x7FC0),
    "float32": (24, -148, 128, 0x7FC00000),
    "float64": (53, -1073, 1024, 0x7FF8000000000000),
}


def context(fmt, rounding="nearest_even"):
    precision, emin, emax, _ = _MPFR_FORMATS[fmt.name]
    return gmpy2.context(
        precision=precision, emin=emin, emax=emax, subnormalize=True, round=_MPFR_MODES[rounding]
    )


def doubles(array):
    with np.errstate(invalid="ignore"):
        return np.asarray(array).astype(np.float64)


def to_mpfr(array):
    return [gmpy2.mpfr(x, 53) for x in doubles(array).ravel().tolist()]


def from_mpfr(values, fmt):
    """Values that `fmt` holds exactly."""
    wide = np.array([float(x) for x in values])
    array = wide.astype(fmt.dtype)
    array.view(fmt.bits)[np.isnan(wide)] = _MPFR_FORMATS[fmt.name][3]
    return array


def compute(op, *operands, rounding="nearest_even", fmt=None):
    """`op` on arrays that broadcast, rounded once to their format or to `fmt`."""
    operands = np.broadcast_arrays(*operands)
    fmt = fmt or format_of(operands[0].dtype)
    mpfr = context(fmt, rounding)
    function = (
        (lambda x: mpfr.mul(x, 1)) if op == "astype" else getattr(mpfr, _MPFR_NAMES.get(op, op))
    )
    return from_mpfr(map(function, *map(to_mpfr, operands)), fmt).reshape(operands[0].shape)


def fractions(array):
    return [Fraction(x) for x in doubles(array).ravel().tolist()]


def rounded(values, fmt, rounding="nearest_even"):
    """Non-zero fractions, each rounded once."""
    mpfr = context(fmt, rounding)
    exact = [(gmpy2.mpfr(x.numerator, 9000), gmpy2.mpfr(x.denominator, 9000)) for x in values]
    return from_mpfr([mpfr.div(*pair) for pair in exact], fmt)


@cache
def hard(fmt, count=24_000, seed=1):
    rows = (
        np.hstack([cases.hard(fmt, count, seed), cases.edges(fmt)])
        if count > 10_000
        else cases.hard(fmt, count, seed)
    )
    rows.flags.writeable = False
    return rows.view(fmt.dtype)


@cache
def expected(op, fmt, rounding):
    return compute(op, *hard(fmt)[: ARITY[op]], rounding=rounding)
