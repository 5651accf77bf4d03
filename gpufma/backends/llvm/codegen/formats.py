"""Moves numbers between the formats and the processor's floats.

A format is held as integer bits. One that the processor lacks is computed in a wide format with
more than twice its precision, where a product is exact.
"""

from __future__ import annotations

from gpufma.backends.llvm.codegen.emitter import Kind, Register
from gpufma.core.rounding import Rounding
from gpufma.core.types import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Format

NEAREST = Rounding.NEAREST_EVEN


def power_of_two(exponent: int, fmt: Format = FLOAT64) -> int:
    """The bits of a normal one."""
    return fmt.bias + exponent << fmt.fraction_bits


def isnan(x: Register, fmt: Format) -> Register:
    return x.floats().differs(x.floats()) if fmt.width > 16 else (x & fmt.magnitude) > fmt.infinity


def canonical(x: Register, fmt: Format) -> Register:
    return isnan(x, fmt).choose(x.like(fmt.nan), x)


def order(x: Register, fmt: Format) -> Register:
    """Signed integers that sort as the floats do, with -0 below +0. Its own inverse."""
    return x ^ x.shift_signed(fmt.width - 1) & fmt.magnitude


def _float16_as_float32(x: Register) -> Register:
    """No subnormal is computed with, since that is slow on many processors."""
    word = x.resized(32)
    magnitude, shift = word & FLOAT16.magnitude, FLOAT32.precision - FLOAT16.precision
    moved = magnitude << shift
    normal = moved + power_of_two(-FLOAT16.bias, FLOAT32)
    count = magnitude.cast("sitofp", word.kind._replace(is_float=True))
    subnormal = (count * power_of_two(FLOAT16.least_exponent, FLOAT32)).bits()
    finite = (magnitude < FLOAT16.min_normal).choose(subnormal, normal)
    wide = (magnitude < FLOAT16.infinity).choose(finite, moved | FLOAT32.infinity)
    return wide | (word ^ magnitude) << 16


def widen(x: Register, fmt: Format, width: int = 32) -> Register:
    """The same numbers, as floats of at least `width` bits. This is exact in every mode."""
    if fmt is FLOAT16 and x.code.module.processor.widens_float16:
        x = x.floats().cast("fpext", Kind(32, x.kind.lanes, True))
    elif fmt.width == 16:
        x = x.resized(32) << 16 if fmt is BFLOAT16 else _float16_as_float32(x)
    return x.floats().cast("fpext", Kind(max(width, x.kind.width), x.kind.lanes, True))


def _to_bfloat16(x: Register) -> Register:
    """Of the bits of float32, whose exponents it shares."""
    mode = x.code.mode
    if mode == NEAREST:
        rounded = x + (x >> 16 & 1) + 0x7FFF
    elif mode == Rounding.TOWARD_ZERO:
        rounded = x
    else:
        rounded = (x < 0 if mode == Rounding.DOWN else x >= 0).choose(x + 0xFFFF, x)
    return isnan(x, FLOAT32).choose(x.like(BFLOAT16.nan), rounded >> 16).resized(16)


def narrow(x: Register, fmt: Format) -> Register:
    """The bits of floats that are at least as wide as `fmt`, rounded in the current mode.

    Adding a power of two whose last place is that of the result makes the processor round there.
    The sum's fraction then counts those places.
    """
    wide = FLOAT64 if x.kind.width == 64 else FLOAT32
    if fmt is wide:
        return x.bits()
    # LLVM 22 aborts on a strict conversion of several registers to float16.
    if fmt is FLOAT32:
        return x.code.rounded("fptrunc", x.kind._replace(width=32), x).bits()
    if (fmt, wide) == (BFLOAT16, FLOAT32):
        return _to_bfloat16(x.bits())
    magnitude, sign = x.bits() & wide.magnitude, x.bits() & wide.sign
    # Whatever overflows rounds as the last number below 2**(emax + 1) does.
    bounded = magnitude.min(power_of_two(fmt.bias + 1, wide) - 1)
    least_normal, spare = power_of_two(1 - fmt.bias, wide), wide.precision - fmt.precision
    binade = (bounded & wide.infinity).max(least_normal)
    shifter = binade + (spare << wide.fraction_bits) | sign
    places = ((bounded | sign).floats() + shifter.floats()).bits() - shifter
    finite = (binade - least_normal >> spare) + places
    signed = (magnitude < wide.infinity).choose(finite, fmt.infinity) | sign >> wide.width - 16
    return (magnitude <= wide.infinity).choose(signed, fmt.nan).resized(16)


def two_sum(x: Register, y: Register) -> tuple[Register, Register]:
    """When rounding to nearest. After an overflow, the error is NaN."""
    total = x + y
    y_part = total - x
    return total, (x - (total - y_part)) + (y - y_part)


def narrowed_sum(x: Register, y: Register, fmt: Format) -> Register:
    """The bits of `x + y`, rounded once in the current mode. The floats are at least as wide.

    Two roundings in one direction are as one. To nearest, the first rounding must be to odd.
    """
    if x.code.mode != NEAREST or x.kind.width == fmt.width:
        return narrow(x + y, fmt)
    total, error = two_sum(x, y)
    toward_zero = total.bits() + (total.bits() ^ error.bits()).shift_signed(x.kind.width - 1)
    return narrow((abs(error) > 0).choose(toward_zero | 1, total.bits()).floats(), fmt)
