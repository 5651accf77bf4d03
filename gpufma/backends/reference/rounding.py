"""The one rounding of exact sums."""

from __future__ import annotations

import itertools

import numpy as np

from gpufma.backends.reference import integer
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import Format
from gpufma.ir.partials import (
    LOW_SPECIAL,
    MINUS,
    MINUS_INFINITY,
    NAN,
    PLUS,
    PLUS_INFINITY,
    Partial,
)


def _carry(digits: Bits) -> None:
    for low, high in itertools.pairwise(digits):
        high += low >> 32
        low &= 0xFFFFFFFF


def _finite(partial: Partial, fmt: Format, mode: Rounding) -> tuple[Bits, Bits]:
    """The bits, and where the sum is exactly zero."""
    count = len(partial.flags)
    base = partial.base if len(partial.digits) else 0
    digits = partial.widened(base - 2, base + len(partial.digits) + 1)
    _carry(digits[2:])
    negative = digits[-1] < 0
    digits[2:] *= 1 - 2 * negative.view(np.int8)
    _carry(digits[2:])

    nonzero = digits[2:] != 0
    heights = np.arange(len(nonzero), dtype=np.uint8)[:, np.newaxis]
    top = (nonzero * heights).max(axis=0)
    sticky = (nonzero & (heights + 2 < top)).any(axis=0)
    places = top.astype(np.intp) * count + np.arange(count)
    third, second, first = (digits[k:].reshape(-1).take(places).view(np.uint64) for k in range(3))
    # The leading 62 of the 65 to 96 bits in these three digits.
    dropped = (integer.bit_length(first) + 2).view(np.uint64)
    lower = second << 32 | third
    significand = (
        first << (64 - dropped) | lower >> dropped | (sticky | (lower << (64 - dropped) != 0))
    )
    exponent = 32 * (top.astype(np.int64) + (base - 2)) + dropped.view(np.int64)
    return integer.round_pack(negative, significand, exponent, fmt, mode), first == 0


def round_partial(partial: Partial, fmt: Format, mode: Rounding) -> Bits:
    """The bits of each sum, rounded once."""
    bits, zero = _finite(partial, fmt, mode)
    flags = partial.flags
    if zero.any():
        signs = flags & (PLUS | MINUS)
        negative = signs >= MINUS if mode == Rounding.DOWN else signs == MINUS
        bits = integer.choose(zero, integer.sign_bits(negative, fmt), bits)
    infinities = flags & (PLUS_INFINITY | MINUS_INFINITY)
    nan = (flags & NAN != 0) | (infinities == PLUS_INFINITY | MINUS_INFINITY)
    nan |= (flags & LOW_SPECIAL != 0) & (infinities == 0)
    return integer.with_specials(bits, nan, infinities != 0, infinities == MINUS_INFINITY, fmt)
