"""Rounded arithmetic on the processor's floats: the fast way, on a thread where `is_ieee` holds.

Operands are one-dimensional arrays of bits, of one length or of length 1. A NaN result is any NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from gpufma.backends.reference import exact, integer
from gpufma.backends.reference.floats import fused
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import BFLOAT16, FLOAT32, FLOAT64, Format
from gpufma.ops.arithmetic import ADD, DIVIDE, FMA, MULTIPLY, SQRT, SUBTRACT
from gpufma.ops.record import Operation

_UFUNCS = {
    ADD: np.add,
    SUBTRACT: np.subtract,
    MULTIPLY: np.multiply,
    DIVIDE: np.divide,
    SQRT: np.sqrt,
}
_FROM_FMA = {ADD: integer.add, SUBTRACT: integer.subtract, MULTIPLY: integer.multiply}
NO_ROOM: Bits = np.empty(0)
_TO_INTEGER = {
    Rounding.NEAREST_EVEN: np.rint,
    Rounding.TOWARD_ZERO: np.trunc,
    Rounding.UP: np.ceil,
    Rounding.DOWN: np.floor,
}
_F32, _F64, _I32, _I64 = map(np.dtype, ("f4", "f8", "i4", "i8"))
_THREE = np.array(3, _I32)
_SUBNORMAL, _QUARTER_ULP = np.uint64(1).view(_F64).item(), 2.0**-54


def is_ieee() -> bool:
    """Whether this thread keeps subnormals and rounds to nearest."""
    return (_SUBNORMAL + _SUBNORMAL) * 1e300 > 0 and 1 + _QUARTER_ULP == 1 - _QUARTER_ULP


def _least(x: Bits) -> float:
    """NaN if there is one. A reduction takes four times as long to start."""
    return x.item(x.argmin())


def _greatest(x: Bits) -> float:
    return x.item(x.argmax())


def canonical(bits: Bits, fmt: Format) -> Bits:
    """As `exact.canonical`, and quicker where there is no NaN."""
    if fmt.width == 16:
        has_nan = _greatest(bits & fmt.magnitude) > fmt.infinity
    else:
        has_nan = math.isnan(_least(bits.view(fmt.dtype)))
    return exact.canonical(bits, fmt) if has_nan else bits


@cache
def _values(fmt: Format) -> Bits:
    """Every value of a 16-bit format."""
    every = np.arange(1 << 16, dtype=np.uint16)
    return integer.convert(every, fmt, FLOAT64, Rounding.NEAREST_EVEN).view(_F64)


def widen(bits: Bits, fmt: Format) -> Bits:
    """The values as float64; a view for float64, else a new array."""
    if fmt.width > 16:
        return bits.view(fmt.dtype).astype(_F64, copy=False)
    if fmt is BFLOAT16:
        return np.left_shift(bits, 16, dtype=np.uint32).view(_F32).astype(_F64)
    return _values(fmt).take(bits, mode="wrap")


def narrow(x: Bits, fmt: Format, mode: Rounding) -> Bits:
    """Round float64 values to `fmt`."""
    if fmt is FLOAT64 or (fmt is FLOAT32 and mode == Rounding.NEAREST_EVEN):
        return x.astype(fmt.dtype).view(fmt.bits)
    bits = x.view(_I64)
    least_normal = (FLOAT64.bias + 1 - fmt.bias) << 52
    binade = np.maximum(bits & FLOAT64.infinity, least_normal)
    # In units of the last place, rounding is rounding to an integer.
    units = (((2 * FLOAT64.bias + fmt.fraction_bits) << 52) - binade.view(np.uint64)).view(_F64)
    units *= x
    magnitude = np.abs(_TO_INTEGER[mode](units, out=units), out=units).astype(_I32).view(np.uint32)
    binade -= least_normal
    binade >>= 52 - fmt.fraction_bits
    binade += magnitude
    result = binade.astype(fmt.bits)
    negative = bits < 0
    if _greatest(binade) >= fmt.infinity:
        away = mode == Rounding.NEAREST_EVEN or integer.rounds_away(negative, mode)
        limit = np.int64(fmt.infinity - 1) + away
        result = np.minimum(binade, limit).astype(fmt.bits)
        result[np.isinf(x)] = fmt.infinity
        result[np.isnan(x)] = fmt.nan
    result |= integer.sign_bits(negative, fmt)
    return result


def _two_sum(x: Bits, y: Bits) -> tuple[Bits, Bits]:
    total = x + y
    y_part = total - x
    error = total - y_part
    np.subtract(x, error, out=error)
    error += np.subtract(y, y_part, out=y_part)
    return total, error


def _to_odd(rounded: Bits, error: Bits) -> Bits:
    """Turn a rounding to nearest into a rounding to odd, in place. A NaN error means exact."""
    bits = rounded.view(_I64)
    inexact = np.abs(error) > 0
    bits -= ((bits ^ error.view(_I64)) < 0) & inexact
    bits |= inexact
    return rounded


def _halves(x: Bits) -> tuple[Bits, Bits]:
    """Two parts of at most 26 bits each."""
    high = x.view(_I64) + (1 << 26)
    high &= -(1 << 27)
    return high.view(_F64), x - high.view(_F64)


def two_prod(x: Bits, y: Bits) -> tuple[Bits, Bits]:
    """Exact if the error is finite and `may_underflow` is false. Operands may have any shape."""
    product = x * y
    if multiplier := fused.multiplier(FLOAT64):
        a, b = (
            v if v.size in (1, product.size) else np.broadcast_to(v, product.shape) for v in (x, y)
        )
        error = -product.ravel()
        if multiplier.fma(a.ravel(), b.ravel(), error, error.view(np.uint64)):
            return product, error.reshape(product.shape)
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)  # Dekker's product
    error = x_high * y_high
    error -= product
    error += x_high * y_low
    error += x_low * y_high
    error += x_low * y_low
    return product, error


def may_underflow(x: Bits, y: Bits, product: Bits) -> Bits:
    return (np.abs(product) < 2.0**-960) & (x != 0) & (y != 0)


def _redo(
    result: Bits, doubtful: Bits, exact: Callable[..., Bits], operands: Sequence[Bits]
) -> Bits:
    """`result`, with `exact(*operands)` in the doubtful places."""
    places = np.flatnonzero(doubtful)
    if 2 * len(places) > len(result):
        return exact(*operands)
    if len(places):
        result[places] = exact(*(x.take(places, mode="clip") for x in operands))
    return result


def _add_to_pair(high: Bits, low: Bits, z: Bits, fmt: Format, mode: Rounding) -> Bits:
    """`high + low + z` rounded once, where `high + low` rounds to `high` and nothing overflows.

    Boldo and Melquiond's method: the two error terms are added with a rounding to odd.
    """
    total, total_error = _two_sum(high, z)
    tail = _to_odd(*_two_sum(total_error, low))
    result = total - (0.0 - tail)  # a zero tail must not change the sign of a zero
    if fmt is FLOAT64 and mode == Rounding.NEAREST_EVEN:
        return result.view(np.uint64)
    # A tail that was rounded to odd is still on the right side of the result.
    error = (total - result) + tail
    if mode == Rounding.DOWN:
        zero = result == 0
        result[zero] = -(-high - z)[zero]
    if fmt is not FLOAT64:
        return narrow(_to_odd(result, error), fmt, mode)
    _redirect(result, error, mode)
    return result.view(np.uint64)


def sum_of_three(x: Bits, y: Bits, z: Bits, fmt: Format, mode: Rounding) -> Bits:
    """Of float64 values well below overflow, rounded once."""
    return _add_to_pair(*_two_sum(x, y), z, fmt, mode)


def _fma_float64(a: Bits, b: Bits, c: Bits, mode: Rounding) -> Bits:
    x, y = a.view(_F64), b.view(_F64)
    product, error = two_prod(x, y)
    result = _add_to_pair(product, error, c.view(_F64), FLOAT64, mode)
    # An overflow leaves infinity or NaN, from which a directed mode may have stepped back.
    doubtful = may_underflow(x, y, product) | (result & FLOAT64.magnitude >= FLOAT64.infinity - 1)
    return _redo(result, doubtful, integer.broadcasting(integer.fma, FLOAT64, mode), (a, b, c))


def _redirect(nearest: Bits, error: Bits, mode: Rounding) -> None:
    """Step results that were rounded to nearest to those of a directed mode."""
    bits = nearest.view(_I64)
    if mode == Rounding.TOWARD_ZERO:
        bits -= ((bits ^ error.view(_I64)) < 0) & (np.abs(error) > 0)
    elif mode == Rounding.UP:
        bits += ((bits >> 63) | 1) * (error > 0)
    else:
        bits -= ((bits >> 63) | 1) * (error < 0)


def _fma_to_odd(a: Bits, b: Bits, c: Bits, fmt: Format, mode: Rounding) -> Bits:
    return _sum_to_odd(widen(a, fmt) * widen(b, fmt), widen(c, fmt), fmt, mode)


def _sum_to_odd(x: Bits, y: Bits, fmt: Format, mode: Rounding) -> Bits:
    if mode == Rounding.DOWN:  # mirrored, which gives an exact zero its sign
        return _sum_to_odd(-x, -y, fmt, Rounding.UP) ^ fmt.sign
    return narrow(_to_odd(*_two_sum(x, y)), fmt, mode)


def _fma_float32(a: Bits, b: Bits, c: Bits) -> Bits:
    """Rounding twice, through float64, errs only where the first rounding lands on a tie."""
    if not len(a) == len(b) == len(c):
        a = np.broadcast_to(a, max(len(a), len(b), len(c)))
    wide = a.view(_F32).astype(_F64)
    wide *= b.view(_F32).astype(_F64)
    wide += c.view(_F32).astype(_F64)
    result = wide.astype(_F32)
    # A tie becomes the least integer. A high word can look like one too, which is harmless.
    tails = wide.view(_I32)
    tails <<= _THREE
    has_tie = _least(tails) == -(1 << 31)
    # Ties lie elsewhere among the subnormals. A sum that rounds to zero was exact if it is one.
    if has_tie or not _least(np.abs(result)) > 2.0**-126:
        doubtful = (result.view(np.uint32) << 1) - 1 < 2 * FLOAT32.min_normal
        if has_tie:
            doubtful |= (tails == -(1 << 31)).view(np.uint16) != 0
        exactly = partial(_fma_to_odd, fmt=FLOAT32, mode=Rounding.NEAREST_EVEN)
        return _redo(result.view(np.uint32), doubtful, exactly, (a, b, c))
    return result.view(FLOAT32.bits)


def in_place(op: Operation, fmt: Format, mode: Rounding) -> Callable[..., Bits] | None:
    """For what the processor does in one step: a function of the operands, and of room for the
    result or `NO_ROOM`. That room may be an operand, and need not be used.
    """
    if mode != Rounding.NEAREST_EVEN or fmt.width == 16 or op not in (FMA, *_UFUNCS):
        return None
    dtype, bits = fmt.dtype, fmt.bits

    def by_ufunc(*x: Bits) -> Bits:
        if x[-1] is NO_ROOM:
            return _UFUNCS[op](*[v.view(dtype) for v in x[:-1]]).view(bits)
        _UFUNCS[op](*[v.view(dtype) for v in x])
        return x[-1]

    if op is not FMA:
        return by_ufunc
    unfused = _fma_float32 if fmt is FLOAT32 else partial(_fma_float64, mode=mode)
    multiplier = fused.multiplier(fmt)

    def fma(a: Bits, b: Bits, c: Bits, out: Bits) -> Bits:
        out = np.empty(max(len(a), len(b), len(c)), bits) if out is NO_ROOM else out
        if multiplier and multiplier.fma(a.view(dtype), b.view(dtype), c.view(dtype), out):
            return out
        return unfused(a, b, c)

    return fma


def exactly(ufunc: np.ufunc, fmt: Format, gives_floats: bool) -> Callable[..., Bits]:
    if gives_floats:
        return lambda x: canonical(ufunc(x.view(fmt.dtype)).view(fmt.bits), fmt)
    return lambda *x: ufunc(*[bits.view(fmt.dtype) for bits in x])


def arithmetic(op: Operation, fmt: Format, mode: Rounding) -> Callable[..., Bits] | None:
    """For an operation that `in_place` lacks; None where only integers will do."""
    if op is FMA:
        return (
            partial(_fma_float64, mode=mode)
            if fmt is FLOAT64
            else partial(_fma_to_odd, fmt=fmt, mode=mode)
        )
    if fmt is FLOAT64 and op in _FROM_FMA:
        on_floats = partial(_FROM_FMA[op], lambda a, b, c, *_: _fma_float64(a, b, c, mode))
        return integer.broadcasting(on_floats, fmt, mode)
    if fmt is FLOAT64 or op not in _UFUNCS:
        return None
    if op is ADD and mode != Rounding.NEAREST_EVEN:
        return lambda a, b: _sum_to_odd(widen(a, fmt), widen(b, fmt), fmt, mode)
    if op is SUBTRACT and mode != Rounding.NEAREST_EVEN:
        return lambda a, b: _sum_to_odd(widen(a, fmt), -widen(b, fmt), fmt, mode)
    # With over twice the precision, a first rounding never lands where the second one decides.
    return lambda *x: narrow(_UFUNCS[op](*[widen(bits, fmt) for bits in x]), fmt, mode)
