"""The processor's fused multiply-add, which NumPy reaches only in complex multiplication.

The real part of (a + ci)(b - i) is a * b + c, and NumPy's vector loop forms it in one instruction
where there is one. NumPy promises no such thing, and picks its loop anew for each call. So every
call carries a canary.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from gpufma.formats import Bits, Format

_multiply = np.multiply


class Multiplier:
    """For float32 or float64, on a thread that keeps subnormals and rounds to nearest."""

    def __init__(self, fmt: Format) -> None:
        self._bits, self._complex = fmt.bits, np.dtype(f"c{2 * fmt.itemsize}")
        # 3 * (1 + 3 ulp) is a tie that goes down, unless the least subnormal is added to it first.
        three = fmt.one + 3 * fmt.min_normal // 2
        self.canary = np.array([three, fmt.one + 3, 1], fmt.bits).view(fmt.dtype)
        self.answer = three + 5
        self._left = np.array([three, 1], fmt.bits).view(self._complex)[0]
        self._idle: list[Bits] = []  # right-hand factors, whose imaginary parts stay -1

    def _right_factors(self, size: int) -> Bits:
        try:
            found = self._idle.pop()
            if len(found) >= size:
                return found
        except IndexError:
            pass
        return np.full(size, -1j, self._complex)

    def fma(self, a: Bits, b: Bits, c: Bits, size: int) -> Bits | None:
        """The bits, from float vectors of length `size` or 1. None if the canary is wrong."""
        left, spare = np.empty(size + 1, self._complex), self._right_factors(size + 1)
        left[:size], left[size] = a, self._left
        left.imag[:size] = c
        factors = spare.real
        factors[:size], factors[size] = b, self.canary[1]
        _multiply(left, spare[: size + 1], left)
        self._idle.append(spare)
        if self._bits.itemsize == 4:  # a narrowing cast is twice as fast as a strided copy
            bits = left.view(np.uint64).astype(self._bits)
        else:
            bits = left.real.copy().view(self._bits)
        return bits[:size] if bits.item(size) == self.answer else None


@cache
def multiplier(fmt: Format) -> Multiplier | None:
    """None unless it fuses at every place of the loop's body and of its tail."""
    found = Multiplier(fmt)
    a, b, c = found.canary[:, np.newaxis]
    with np.errstate(all="ignore"):
        results = (found.fma(a, b, c, size) for size in range(1, 66))
        return found if all(x is not None and (x == found.answer).all() for x in results) else None
