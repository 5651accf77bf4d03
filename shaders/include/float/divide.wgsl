//! a / b in integers, by long division with digits of at most 12 bits.
//!
//! Each digit is estimated from the leading bits, and may be 1 too small. The next digit makes up for
//! that, so the remainder stays below twice the divisor, and only the last digit is corrected. The
//! quotient has at least PRECISION + 2 bits, and the remainder gives the sticky one.
{% set digits = (f.precision + 2 + 11) // 12 %}

const QUOTIENT_DIGITS = {{ digits }}u;
const QUOTIENT_DIGIT_BITS = (PRECISION + 1u) / QUOTIENT_DIGITS + 1u;

// Corrects an estimate that may be 1 too small, and appends a sticky bit.
fn float_last_digit(estimate: Bits, remainder: Bits, divisor: Bits) -> Bits {
    let short = !bits_less(remainder, divisor) & !bits_is_zero(remainder);
    let exact = bits_is_zero(remainder) | bits_is_zero(remainder ^ divisor);
    return bits_add(bits_shift_left(estimate, 1u), bits_from_word(2u * u32(short) + u32(!exact)));
}

// Long division. The remainder stays below twice the divisor, so what wraps in a step cancels.
fn float_emulated_divide(a: Bits, b: Bits, mode: u32) -> Bits {
    const width = QUOTIENT_DIGIT_BITS;
    let x = float_unpack(a);
    let y = float_unpack(b);
    let divisor = bits_shift_right(y.significand, 2u);
    let reciprocal = reciprocal_of(bits_top(divisor) >> 13u);
    var remainder = bits_shift_right(x.significand, 2u);
    var quotient = Bits();
{% for _ in range(digits) %}
    {
        let digit = quotient_digit(bits_top(remainder) >> 14u, reciprocal, width);
        remainder = bits_subtract(bits_shift_left(remainder, width), bits_times(divisor, digit));
        quotient = bits_add(bits_shift_left(quotient, width), bits_from_word(digit));
    }
{% endfor %}
    // With the sticky bit, this many bits lie below the point.
    const point = QUOTIENT_DIGITS * width + 1u;
    let significand = float_last_digit(quotient, remainder, divisor);
    let unrounded = float_normalise(significand, x.exponent - y.exponent + i32(BIAS + LEADING_BIT - point));

    let negative = float_signbit(a ^ b);
    let dividend_class = float_class(a);
    let divisor_class = float_class(b);
    let rounded = select(float_signed(Bits(), negative), float_round(negative, unrounded, mode), float_isfinite(b));
    let infinite = (dividend_class == INFINITY) | (divisor_class == 0u);
    let nan = !float_ordered(a, b) | (infinite & (dividend_class == divisor_class));
    return float_or_special(rounded, nan, infinite, negative);
}
