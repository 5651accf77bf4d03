"""The processor's fused multiply-add, which NumPy reaches only in complex multiplication.

The real part of (a + ci)(b - i) is a * b + c, and NumPy's vector loop forms it in one instruction
where there is one. NumPy promises no such thing, and picks its loop anew for each call. So every
call carries a canary.
"""

from __future__ import annotations

from collections import deque
from functools import cache

import numpy as np

from gpufma.core.binary import Bits
from gpufma.core.types import Format

_multiply = np.multiply  # tests put an unfused one here


class _Factors:
    """Room for the two complex factors, with the canary's place before the others."""

    def __init__(self, dtype: np.dtype[np.complexfloating], size: int, canary: float) -> None:
        self.left, self.right = np.empty(size + 1, dtype), np.full(size + 1, -1j, dtype)
        self.right.real[0] = canary
        self.a, self.b, self.c = self.left[1:], self.right.real[1:], self.left.imag[1:]
        # A narrowing cast takes the real parts twice as fast as a strided copy.
        words = self.left.view(np.uint64)
        self.products = words if dtype.itemsize == 8 else words[::2]


class Multiplier:
    """For float32 or float64, on a thread that keeps subnormals and rounds to nearest."""

    def __init__(self, fmt: Format) -> None:
        self._mask, self._complex = 2 * fmt.sign - 1, np.dtype(f"c{2 * fmt.itemsize}")
        # 3 * (1 + 3 ulp) is a tie that goes down, unless the least subnormal is added to it first.
        three = fmt.one + 3 * fmt.min_normal // 2
        self.canary = np.array([three, fmt.one + 3, 1], fmt.bits).view(fmt.dtype)
        self.answer = three + 5
        self._left = self.canary[::2].copy().view(self._complex)[0]
        self._idle: deque[_Factors] = deque(maxlen=8)

    def _room(self, size: int) -> _Factors:
        try:
            if len((found := self._idle.pop()).a) >= size:
                return found
        except IndexError:
            pass
        return _Factors(self._complex, size, self.canary[1])

    def fma(self, a: Bits, b: Bits, c: Bits, out: Bits) -> bool:
        """Fill `out` with bits, from float vectors of its length or of length 1.

        False if the canary is wrong; `out` is untouched then, and may be an operand.
        """
        size = len(out)
        room = self._room(size)
        room.a[:size], room.b[:size], room.c[:size] = a, b, c
        left = room.left[: size + 1]
        left[0] = self._left
        _multiply(left, room.right[: size + 1], left)
        fused: bool = room.products.item(0) & self._mask == self.answer
        if fused:
            out[...] = room.products[1 : size + 1]
        self._idle.append(room)
        return fused


@cache
@np.errstate(all="ignore")
def multiplier(fmt: Format) -> Multiplier | None:
    """None unless it fuses at every place of the loop's body and of its tail."""
    found = Multiplier(fmt)
    a, b, c = found.canary[:, np.newaxis]
    outputs = (np.empty(size, fmt.bits) for size in range(65, 0, -1))
    fuses = all(found.fma(a, b, c, out) and (out == found.answer).all() for out in outputs)
    return found if fuses else None
