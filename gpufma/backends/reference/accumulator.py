"""Exact sums of one tile.

A tile is two-dimensional, with at most 2**17 terms along `axis`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from gpufma.backends.reference import integer
from gpufma.backends.reference.floats import floating
from gpufma.core.binary import Bits
from gpufma.core.types import FLOAT64, Format
from gpufma.ir.partials import MINUS, MINUS_INFINITY, NAN, PLUS, PLUS_INFINITY, Partial, merged

MAX_TERMS = 1 << 17
_LEVELS = 5
_WORD = 0xFFFFFFFF

Factor = tuple[Bits, Format]


def _flag(condition: Bits, flag: int, axis: int) -> Bits:
    return np.multiply(condition.any(axis), flag, dtype=np.uint8, casting="unsafe")


def _sign_flags(negative: Bits, axis: int) -> Bits:
    return _flag(negative, MINUS, axis) | _flag(~negative, PLUS, axis)


def _deposit(negative: Bits, significand: Bits, exponent: Bits, axis: int) -> Partial:
    """The sums of `significand * 2**exponent`; significands are below 2**55."""
    count = significand.shape[1 - axis]
    partial, nonzero = Partial.zero(count), significand != 0
    if not nonzero.any():
        return partial
    digit, shift = exponent >> 5, (exponent & 31).view(np.uint64)
    highest = int((digit + 4096).max(where=nonzero, initial=0)) - 4096
    digit = integer.choose(nonzero, digit, np.array(highest))
    partial.base = int(digit.min())
    places = (digit - partial.base) * count + np.expand_dims(np.arange(count), axis)
    partial.digits = np.zeros((highest - partial.base + 3, count), np.int64)
    sign = 1.0 - 2.0 * negative
    upper = significand >> (32 - shift)
    # The weights are integers whose sums stay below 2**53, so no mode or order can change them.
    for k, piece in enumerate([(significand << shift) & _WORD, upper & _WORD, upper >> 32]):
        sums = np.bincount(places.ravel(), (piece.view(np.int64) * sign).ravel())
        partial.digits.reshape(-1)[k * count :][: len(sums)] += sums.astype(np.int64)
    return partial


def _by_integers(factors: Sequence[Factor], axis: int) -> Partial:
    """For every input and flush mode."""
    arrays = np.broadcast_arrays(*(bits for bits, _ in factors))
    pairs = [(bits, fmt) for bits, (_, fmt) in zip(arrays, factors)]
    negative = functools.reduce(np.logical_xor, (bits >= fmt.sign for bits, fmt in pairs))
    flags = _sign_flags(negative, axis)
    magnitudes = [(bits & fmt.magnitude, fmt.infinity) for bits, fmt in pairs]
    if any(magnitude.max() >= infinity for magnitude, infinity in magnitudes):
        nan, infinite, zero = (
            functools.reduce(np.logical_or, (test(*pair) for pair in magnitudes))
            for test in (np.greater, np.equal, lambda magnitude, _: magnitude == 0)
        )
        flags |= _flag(nan | infinite & zero, NAN, axis)
        flags |= _flag(infinite & negative, MINUS_INFINITY, axis) | _flag(
            infinite & ~negative, PLUS_INFINITY, axis
        )
        if (flags & (NAN | PLUS_INFINITY | MINUS_INFINITY)).all():
            return Partial(0, Partial.zero(len(flags)).digits, flags)
    (x, exponent), *other = (integer.split(*pair) for pair in pairs)
    pieces = [(x, 0)]
    if other:
        y, exponent = other[0][0], exponent + other[0][1]
        pieces = [(x * y, 0)]
        if sum(fmt.precision for _, fmt in factors) > 54:
            (x_high, x_low), (y_high, y_low) = ((v >> 27, v & (1 << 27) - 1) for v in (x, y))
            pieces = [
                (x_low * y_low, 0),
                (x_high * y_low + x_low * y_high, 27),
                (x_high * y_high, 54),
            ]
    total = merged([_deposit(negative, piece, exponent + shift, axis) for piece, shift in pieces])
    total.flags = flags
    return total


def _by_extraction(values: Bits, axis: int) -> Partial | None:
    """Rump's extraction: adding and subtracting a large constant rounds every value to the next
    digit's unit, in which the sum is exact. None if the values are not finite or are too large.
    """
    largest = max(values.max(), -values.min())
    if not largest < 2.0**960:
        return None
    # The top digit takes all the bits that the sum's carries leave.
    top_bits = min(52 - (values.shape[axis] - 1).bit_length(), 50)
    level = -((top_bits - int(np.frexp(largest)[1])) // 32)
    sums: list[Bits] = []
    rest, rounded = values, np.empty_like(values)
    while len(sums) < _LEVELS and 32 * level > -1000:
        shifter = 1.5 * 2.0 ** (52 + 32 * level)
        np.add(rest, shifter, out=rounded)
        rounded -= shifter
        sums.append(rounded.sum(axis) * 2.0 ** (-32 * level))
        level -= 1
        if rounded[0, -1] == rest[0, -1] and (rounded == rest).all():
            return Partial(
                level + 1, np.array(sums[::-1], np.int64), np.zeros(len(sums[0]), np.uint8)
            )
        rest = np.subtract(rest, rounded, out=None if rest is values else rest)
    left = _by_integers([(rest.view(np.uint64), FLOAT64)], axis)
    return merged([left, Partial(level + 1, np.array(sums[::-1], np.int64), left.flags)])


def _by_floats(factors: Sequence[Factor], axis: int) -> Partial | None:
    values = [floating.widen(*factor) for factor in factors]
    if len(factors) == 2 and any(fmt is FLOAT64 for _, fmt in factors):
        product, error = floating.two_prod(*values)
        if (
            not np.abs(product).min() >= 2.0**-960
            and floating.may_underflow(values[0], values[1], product).any()
        ):
            return None
        values = [product, error]
    elif len(factors) == 2:
        values = [values[0] * values[1]]
    partials = [_by_extraction(part, axis) for part in values]
    found = [partial for partial in partials if partial is not None]
    if len(found) < len(partials):
        return None
    # The signs matter only if all terms are zeros; else a zero sum comes from cancellation.
    flags = np.full(values[0].shape[1 - axis], PLUS | MINUS, np.uint8)
    if not found[0].digits.any(axis=0).all():
        flags = _sign_flags(np.signbit(values[0]), axis)
    for partial in found:
        partial.flags = flags
    return found[0] if len(found) == 1 else merged(found)


@np.errstate(all="ignore")
def tile_sum(factors: Sequence[Factor], axis: int) -> Partial:
    """Of the product of one or two factors, which broadcast. Its digits are below 2**54."""
    fast = _by_floats(factors, axis) if floating.is_ieee() else None
    return fast or _by_integers(factors, axis)
