"""Comparisons for tests that care about every bit."""

from __future__ import annotations

import numpy as np

from gpufma.array.array import Array
from gpufma.array.operands import from_host
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.types import Format, Type
from gpufma.ir.pairs import Pair

_SHOWN = 10


def _bits(value: object) -> tuple[Bits, Type]:
    bits, element = from_host(np.asarray(value) if isinstance(value, Array) else value)
    return blocks.packed(bits), element


def _show(bits: int, element: Type) -> str:
    value = np.array(bits, element.bits).view(element.dtype)[()]
    return f"{element.hex(bits)} ({value})" if isinstance(element, Format) else str(value)


def _distance(actual: int, expected: int, element: Type) -> str:
    if not isinstance(element, Format):
        return ""
    magnitudes = [bits & element.magnitude for bits in (actual, expected)]
    if max(magnitudes) > element.infinity:
        return ", NaN"
    ulps = sum(magnitudes) if (actual ^ expected) & element.sign else magnitudes[0] - magnitudes[1]
    return f", {abs(ulps)} ulp" + " (sign of zero)" * (ulps == 0)


def assert_same_bits(actual: object, expected: object) -> None:
    """Raise AssertionError unless shapes, formats and all bits agree.

    -0 differs from +0, and NaNs differ by sign and payload. The message shows the first
    differences in hex and in ulps. Takes what gpufma's functions take and return.
    """
    __tracebackhide__ = True
    if isinstance(actual, Pair) != isinstance(expected, Pair):
        raise AssertionError("only one of the two is a DoubleWord")
    if isinstance(actual, Pair) and isinstance(expected, Pair):
        actual, expected = (actual.hi, actual.lo), (expected.hi, expected.lo)
    if isinstance(actual, tuple) and isinstance(expected, tuple):
        if len(actual) != len(expected):
            raise AssertionError(f"got {len(actual)} results, expected {len(expected)}")
        for pair in zip(actual, expected):
            assert_same_bits(*pair)
        return
    (got, element), (wanted, wanted_type) = _bits(actual), _bits(expected)
    if (element, got.shape) != (wanted_type, wanted.shape):
        raise AssertionError(
            f"got dtype {element.dtype} and shape {got.shape}, "
            f"expected dtype {wanted_type.dtype} and shape {wanted.shape}"
        )
    wrong = np.flatnonzero(got != wanted)
    lines = [f"{len(wrong)} of {got.size} {element.dtype} elements differ"]
    for place in wrong[:_SHOWN]:
        pair = int(got.flat[place]), int(wanted.flat[place])
        index = ", ".join(map(str, np.unravel_index(place, got.shape)))
        lines.append(
            f"  [{index}] got {_show(pair[0], element)}, expected {_show(pair[1], element)}"
            + _distance(*pair, element)
        )
    if len(wrong):
        raise AssertionError("\n".join(lines))
