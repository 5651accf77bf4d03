"""The one rounding of exact sums."""

from __future__ import annotations

import itertools

import numpy as np

from gpufma.backends.reference import integer
from gpufma.backends.reference.floats import floating
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import round_ratio
from gpufma.core.types import FLOAT64, Format
from gpufma.ir.partials import (
    LOW_SPECIAL,
    MINUS,
    MINUS_INFINITY,
    NAN,
    PLUS,
    PLUS_INFINITY,
    SPECIAL,
    Partial,
)

_FEW = 16  # sums that Python rounds sooner than NumPy starts its passes


def _carry(digits: Bits) -> None:
    for low, high in itertools.pairwise(digits):
        high += low >> 32
        low &= 0xFFFFFFFF


def _by_integers(partial: Partial, fmt: Format, mode: Rounding) -> tuple[Bits, Bits]:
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


def _by_floats(partial: Partial, fmt: Format, mode: Rounding) -> tuple[Bits, Bits] | None:
    """The common case of three digits, each of which a float64 holds, is four times as fast."""
    if len(partial.digits) > 3 or abs(partial.base) > 25 or not floating.is_ieee():
        return None
    digits = (
        partial.digits
        if len(partial.digits) == 3
        else partial.widened(partial.base, partial.base + 3)
    )
    if max(digits.max(), -digits.min()) > 1 << 53:
        return None
    x, y, z = (digit * 2.0 ** (32 * k) for k, digit in enumerate(digits, partial.base))
    bits = floating.sum_of_three(x, y, z, fmt, mode)
    zero = bits & fmt.magnitude == 0
    if fmt is not FLOAT64 and zero.any():  # which may also be an underflow
        zero = floating.sum_of_three(x, y, z, FLOAT64, mode) & FLOAT64.magnitude == 0
    return bits, zero


def _one_by_one(partial: Partial, fmt: Format) -> Bits | None:
    """To nearest, in Python's integers. None if a sum is zero or not finite."""
    found = []
    for digits, flags in zip(partial.digits.T.tolist(), partial.flags.tolist()):
        total = sum([digit << 32 * k for k, digit in enumerate(digits)])
        if not total or flags & (SPECIAL | LOW_SPECIAL):
            return None
        shift = 32 * partial.base
        found.append(round_ratio(total << max(shift, 0), 1 << max(-shift, 0), fmt)[0])
    return np.array(found, fmt.bits)


def round_partial(partial: Partial, fmt: Format, mode: Rounding) -> Bits:
    """The bits of each sum, rounded once."""
    few = len(partial.flags) <= _FEW and mode == Rounding.NEAREST_EVEN
    bits = _one_by_one(partial, fmt) if few else None
    return _all_at_once(partial, fmt, mode) if bits is None else bits


@np.errstate(all="ignore")
def _all_at_once(partial: Partial, fmt: Format, mode: Rounding) -> Bits:
    bits, zero = _by_floats(partial, fmt, mode) or _by_integers(partial, fmt, mode)
    flags = partial.flags
    if zero.any():
        signs = flags & (PLUS | MINUS)
        negative = signs >= MINUS if mode == Rounding.DOWN else signs == MINUS
        bits = integer.choose(zero, integer.sign_bits(negative, fmt), bits)
    infinities = flags & (PLUS_INFINITY | MINUS_INFINITY)
    nan = (flags & NAN != 0) | (infinities == PLUS_INFINITY | MINUS_INFINITY)
    nan |= (flags & LOW_SPECIAL != 0) & (infinities == 0)
    return integer.with_specials(bits, nan, infinities != 0, infinities == MINUS_INFINITY, fmt)
