"""Rounding in 128-bit integers: for exact sums, and for float64 where the processor has no fma.

The C library's `fma` is never called, since it has been wrong on several platforms.
"""

from __future__ import annotations

from gpufma.backends.llvm.codegen.emitter import WORD, Function, Kind, Module, Register
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64, Format

_ZERO_EXPONENT = -(1 << 20)  # so that a zero is always the smaller term of a sum


def split(x: Register, fmt: Format) -> tuple[Register, Register]:
    """As words: the integer significand, and its exponent above that of the least subnormal."""
    magnitude = (x & fmt.magnitude).resized(64)
    steps = (magnitude >> fmt.fraction_bits).max(1) - 1
    return magnitude - (steps << fmt.fraction_bits), steps


def _normalised(x: Register, exponent: Register, length: int) -> tuple[Register, Register]:
    """A 128-bit integer of at most `length` bits, shifted to have that many unless it is 0."""
    shift = x.code.intrinsic("ctlz", x, x.code.constant(Kind(1), 0)) - (128 - length)
    return x << shift, x.differs(0).choose(exponent - shift.resized(64), _ZERO_EXPONENT)


def _shifted_sticky(x: Register, count: Register | int) -> Register:
    """`x >> count`, with the last bit set if a one was shifted out."""
    kept = x >> count
    return kept | (kept << count).differs(x).resized(x.kind.width)


def round_pack(
    negative: Register, magnitude: Register, exponent: Register, fmt: Format, mode: Rounding
) -> Register:
    """The bits of `magnitude * 2**exponent`, as a word. The magnitude is below 2**127."""
    magnitude, exponent = _normalised(magnitude, exponent, 127)
    significand = _shifted_sticky(magnitude, 127 - 62).resized(64)
    steps = exponent + (127 - fmt.precision - fmt.least_exponent)
    # At 63 dropped bits, all of the significand is already below half of the last place.
    dropped = (steps.like(62 - fmt.precision) - steps.min(0)).min(63)
    below = (steps.like(1) << dropped) - 1
    if mode == Rounding.NEAREST_EVEN:
        increment, limit = (below >> 1) + (significand >> dropped & 1), steps.like(fmt.infinity)
    else:
        away = {Rounding.DOWN: negative, Rounding.UP: ~negative}.get(mode, negative.like(0))
        increment, limit = away.choose(below, 0), away.resized(64) + (fmt.infinity - 1)
    field = steps.max(0).min(fmt.max_field - 1)
    rounded = (significand + increment >> dropped) + (field << fmt.fraction_bits)
    return rounded.code.intrinsic("umin", rounded, limit) | negative.resized(64) << fmt.width - 1


def fma_function(module: Module, mode: Rounding) -> Function:
    """Of the bits of three float64."""
    name, fmt = f"soft_fma_{mode.name}", FLOAT64
    if name in module.functions:
        return module.functions[name]
    code = Function(module, name, [WORD] * 3, mode)
    a, b, c = code.parameters
    # With a zero, an infinity or a NaN for a factor, the plain product is exact.
    is_plain = [
        (x & fmt.magnitude).equals(0) | ((x & fmt.magnitude) >= fmt.infinity) for x in (a, b)
    ]
    with code.when(is_plain[0] | is_plain[1]):
        code.finish_early((a.floats() * b.floats() + c.floats()).bits())
    with code.when((c & fmt.magnitude) >= fmt.infinity):
        code.finish_early(c)
    (x, x_steps), (y, y_steps), (z, z_steps) = (split(each, fmt) for each in (a, b, c))
    product_exponent = x_steps + y_steps + 2 * fmt.least_exponent
    # Both terms have zeros in their last 20 bits, so one that is shifted by 1 loses nothing.
    terms = [
        (*_normalised(x.resized(128) * y.resized(128), product_exponent, 126), (a ^ b) < 0),
        (*_normalised(z.resized(128), z_steps + fmt.least_exponent, 126), c < 0),
    ]
    exponent, total = terms[0][1].max(terms[1][1]), code.constant(Kind(128), 0)
    for magnitude, own_exponent, negative in terms:
        aligned = _shifted_sticky(magnitude, (exponent - own_exponent).min(127).resized(128))
        total += negative.choose(-aligned, aligned)
    negative = (total < 0) | total.equals(0) & int(mode == Rounding.DOWN)
    return code.finish(round_pack(negative, negative.choose(-total, total), exponent, fmt, mode))
