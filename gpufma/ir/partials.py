"""Exact partial sums, which merge in any order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpufma.core.binary import Bits

# What an accumulator knows besides its digits: the special terms, and the signs of all terms. A
# special product with a low word means nothing beside an infinite one of the high words.
NAN, PLUS_INFINITY, MINUS_INFINITY, PLUS, MINUS, LOW_SPECIAL = (1 << bit for bit in range(6))
SPECIAL = NAN | PLUS_INFINITY | MINUS_INFINITY


@dataclass
class Partial:
    """Exact sums, one for each column: of `digits[k] * 2**(32 * (base + k))`.

    Digits are signed, and below 2**62 in magnitude.
    """

    base: int
    digits: Bits
    flags: Bits
    # Only where a caller allows it: how many of its last digit's units each may lie from the exact
    # sum.
    errors: list[int] | None = None

    @staticmethod
    def zero(count: int) -> Partial:
        return Partial(0, np.zeros((0, count), np.int64), np.zeros(count, np.uint8))

    def of_low_words(self) -> Partial:
        demoted = (self.flags & SPECIAL != 0) * np.uint8(LOW_SPECIAL)
        return Partial(self.base, self.digits, self.flags & (PLUS | MINUS) | demoted)

    def carried(self) -> Partial:
        """The same sums in digits below 2**33, so that many more can be added."""
        digits = np.zeros((len(self.digits) + 1, len(self.flags)), np.int64)
        digits[1:] = self.digits + (1 << 31) >> 32
        digits[:-1] += self.digits - (digits[1:] << 32)
        return Partial(self.base, digits if digits[-1].any() else digits[:-1], self.flags)

    def trimmed(self) -> Partial:
        """Without the digits at either end that are zero in every sum."""
        used = np.flatnonzero(self.digits.any(axis=1)).tolist() or [0]
        return Partial(self.base + used[0], self.digits[used[0] : used[-1] + 1].copy(), self.flags)

    def integers(self) -> list[int]:
        """The value of each sum's digits, in units of `2**(32 * base)`."""
        totals = [0] * len(self.flags)
        for row in reversed(self.digits.tolist()):
            totals = [(total << 32) + digit for total, digit in zip(totals, row)]
        return totals

    def widened(self, base: int, top: int) -> Bits:
        digits = np.zeros((top - base, len(self.flags)), np.int64)
        if len(self.digits):
            digits[self.base - base :][: len(self.digits)] = self.digits
        return digits


def _extent(partials: list[Partial]) -> tuple[int, int]:
    ends = [end for p in partials if len(p.digits) for end in (p.base, p.base + len(p.digits))]
    return min(ends, default=0), max(ends, default=0)


def merged(partials: list[Partial]) -> Partial:
    """The sums of partials of one length, whose digits together stay below 2**62."""
    base, top = _extent(partials)
    total = Partial(base, partials[0].widened(base, top), partials[0].flags)
    for partial in partials[1:]:
        total.flags = total.flags | partial.flags
        if len(partial.digits):
            total.digits[partial.base - base :][: len(partial.digits)] += partial.digits
    return total


def concatenated(partials: list[Partial]) -> Partial:
    base, top = _extent(partials)
    digits = np.hstack([partial.widened(base, top) for partial in partials])
    return Partial(base, digits, np.concatenate([partial.flags for partial in partials]))
