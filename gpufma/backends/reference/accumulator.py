"""Exact sums of one tile.

A tile is two-dimensional, with a row of at most 2**17 terms for each sum.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from gpufma.backends.reference import integer
from gpufma.core.binary import Bits
from gpufma.core.types import Format
from gpufma.ir.partials import MINUS, MINUS_INFINITY, NAN, PLUS, PLUS_INFINITY, Partial, merged

MAX_TERMS = 1 << 17
_WORD = 0xFFFFFFFF

Factor = tuple[Bits, Format]


def _flag(condition: Bits, flag: int) -> Bits:
    return np.multiply(condition.any(axis=1), flag, dtype=np.uint8, casting="unsafe")


def _sign_flags(negative: Bits) -> Bits:
    return _flag(negative, MINUS) | _flag(~negative, PLUS)


def _deposit(negative: Bits, significand: Bits, exponent: Bits) -> Partial:
    """The sums of `significand * 2**exponent`; significands are below 2**55."""
    count = len(significand)
    partial, nonzero = Partial.zero(count), significand != 0
    if not nonzero.any():
        return partial
    digit, shift = exponent >> 5, (exponent & 31).view(np.uint64)
    highest = int((digit + 4096).max(where=nonzero, initial=0)) - 4096
    digit = integer.choose(nonzero, digit, np.array(highest))
    partial.base = int(digit.min())
    places = (digit - partial.base) * count + np.arange(count)[:, np.newaxis]
    partial.digits = np.zeros((highest - partial.base + 3, count), np.int64)
    sign = 1.0 - 2.0 * negative
    upper = significand >> (32 - shift)
    # The weights are integers whose sums stay below 2**53, so no mode or order can change them.
    for k, piece in enumerate([(significand << shift) & _WORD, upper & _WORD, upper >> 32]):
        sums = np.bincount(places.ravel(), (piece.view(np.int64) * sign).ravel())
        partial.digits.reshape(-1)[k * count :][: len(sums)] += sums.astype(np.int64)
    return partial


def tile_sum(factors: Sequence[Factor]) -> Partial:
    """Of the product of one or two factors, which broadcast. Its digits are below 2**54."""
    arrays = np.broadcast_arrays(*(bits for bits, _ in factors))
    pairs = [(bits, fmt) for bits, (_, fmt) in zip(arrays, factors)]
    negative = functools.reduce(np.logical_xor, (bits >= fmt.sign for bits, fmt in pairs))
    flags = _sign_flags(negative)
    magnitudes = [(bits & fmt.magnitude, fmt.infinity) for bits, fmt in pairs]
    if any(magnitude.max() >= infinity for magnitude, infinity in magnitudes):
        nan, infinite, zero = (
            functools.reduce(np.logical_or, (test(*pair) for pair in magnitudes))
            for test in (np.greater, np.equal, lambda magnitude, _: magnitude == 0)
        )
        flags |= _flag(nan | infinite & zero, NAN)
        flags |= _flag(infinite & negative, MINUS_INFINITY) | _flag(
            infinite & ~negative, PLUS_INFINITY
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
    total = merged([_deposit(negative, piece, exponent + shift) for piece, shift in pieces])
    total.flags = flags
    return total
