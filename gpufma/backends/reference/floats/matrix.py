"""Exact matrix products through BLAS, by Ozaki's scheme.

Each factor is cut into slices of small integers, whose products and sums float64 holds exactly, so
neither the library's order of operations nor its threads' modes can change them.
"""

from __future__ import annotations

import itertools

import numpy as np

from gpufma.backends.reference.accumulator import Factor
from gpufma.backends.reference.floats import floating
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.ir.partials import MINUS, PLUS, Partial

SIDE, DEPTH = 256, 2048  # of a tile
_LEAST_SIDE = 24
_WIDTH = 16  # bits of a slice; half a digit
_MAX_SLICES = 8


def pays(shape: blocks.Shape) -> bool:
    """Whether a contraction is large enough, given the shape of its operands."""
    return min(shape[-3:-1]) >= _LEAST_SIDE and shape[-1] >= 8


def _slices(values: Bits) -> dict[int, Bits] | None:
    """Integers up to 2**15, by their unit's exponent. None if the values span too much."""
    largest = max(values.max(), -values.min())
    if not (largest == 0 or 2.0**-800 < largest < 2.0**800):
        return None
    top = -((_WIDTH - 1 - int(np.frexp(largest)[1])) // _WIDTH) * _WIDTH
    found, rest = {}, values
    for exponent in range(top, top - _MAX_SLICES * _WIDTH, -_WIDTH):
        found[exponent] = np.rint(rest * 2.0**-exponent)
        rest = rest - found[exponent] * 2.0**exponent
        if not rest.any():
            return found
    return None


def widened(first: Factor, second: Factor) -> tuple[Bits, Bits]:
    """The two matrices of a contraction's tile, as float64."""
    return (
        floating.widen(blocks.packed(first[0][:, 0]), first[1]),
        floating.widen(blocks.packed(second[0][0].T), second[1]),
    )


@np.errstate(all="ignore")
def tile_product(first: Factor, second: Factor) -> Partial | None:
    """The exact sums of a contraction's tile; None if its values span too many binades."""
    if not floating.is_ieee():
        return None
    left, right = widened(first, second)
    left_slices, right_slices = _slices(left), _slices(right)
    if left_slices is None or right_slices is None:
        return None
    base = (min(left_slices) + min(right_slices)) // 32
    digits = np.zeros(
        ((max(left_slices) + max(right_slices)) // 32 - base + 1, len(left) * right.shape[1]),
        np.int64,
    )
    for (i, x), (j, y) in itertools.product(left_slices.items(), right_slices.items()):
        digit, shift = divmod(i + j, 32)
        digits[digit - base] += (x @ y).reshape(-1).astype(np.int64) << shift
    flags = np.full(digits.shape[1], PLUS | MINUS, np.uint8)
    if not digits.any(axis=0).all():  # only then can the terms' signs matter
        balance = (np.copysign(1, left) @ np.copysign(1, right)).reshape(-1)
        flags[balance == len(right)], flags[balance == -len(right)] = PLUS, MINUS
    return Partial(base, digits, flags).carried()
