"""Casts from and to integers, written with operations on bits."""

from __future__ import annotations

from typing import TypeVar

from gpufma.core.types import (
    FLOAT32,
    FLOAT64,
    UINT32,
    UINT64,
    IntegerType,
    require_format,
    require_integer,
)
from gpufma.ops.comparisons import ISNAN
from gpufma.ops.record import Symbol, Tracer
from gpufma.ops.selection import WHERE

Own = TypeVar("Own", bound=Symbol)


def resized(t: Tracer, x: Symbol, target: IntegerType) -> Symbol:
    """An integer in another type, which wraps."""
    source = require_integer(x.type)
    if not source.signed or target.width <= source.width:
        return t.view(x, target)
    return t.view(x ^ source.least, target) - -source.least


def truncated(t: Tracer, given: Symbol, target: IntegerType) -> Symbol:
    """A float without its fraction, or the nearest end of the range. NaN gives 0."""
    x = given.astype(FLOAT32.dtype) if given.type.itemsize == 2 else given
    fmt = require_format(x.type)
    word = UINT64 if 64 in (fmt.width, target.width) else UINT32
    bits = t.view(x, word)
    field = bits >> fmt.fraction_bits & fmt.max_field
    significand = bits << word.width - fmt.precision | 1 << word.width - 1
    # Below 1, the count is too long, and so gives 0.
    size = t.view(significand >> (fmt.bias + word.width - 1) - field, target)
    size = t(WHERE, field < fmt.bias + target.width - target.signed, size, target.greatest)
    if target.signed:
        mirrored = t(WHERE, field < fmt.bias + target.width - 1, -size, target.least)
    else:
        mirrored = t.constant(0, target)
    return t(WHERE, t(ISNAN, x), 0, t(WHERE, bits < fmt.sign, size, mirrored))


def float64_words(x: Own) -> list[Own]:
    """Two float64 whose exact sum is an integer."""
    low = x & 0x7FF  # which leaves at most 53 bits
    return [part.astype(FLOAT64.dtype) for part in (x - low, low)]
