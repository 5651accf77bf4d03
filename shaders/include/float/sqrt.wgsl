//! The square root in integers, digit by digit, as in divide.wgsl.
//!
//! The radicand is scaled by an even power of two to lie from 1 to below 4. Its top word gives 16 bits
//! of the root, and digits of at most 12 bits extend those to at least PRECISION + 2. The root of a
//! positive finite number is normal, so nothing can overflow or underflow.
{% set missing = [f.precision + 2 - 16, 12] | max %}
{% set digits = (missing + 11) // 12 %}

const ROOT_DIGITS = {{ digits }}u;
const ROOT_DIGIT_BITS = {{ (missing + digits - 1) // digits }}u;

// `root` and `remainder` are in fixed point. With j fraction bits of the root known, the remainder is
// (radicand - root^2) * 2^j, which stays below 8.
fn float_emulated_sqrt(a: Bits, mode: u32) -> Bits {
    const width = ROOT_DIGIT_BITS;
    const point = 15u + ROOT_DIGITS * width;
    let x = float_unpack(a);
    let radicand = bits_shift_left(x.significand, u32(~x.exponent & 1));
    let start = integer_sqrt(bits_top(radicand));
    let reciprocal = reciprocal_of(start);
    var root = bits_shift_left(bits_from_word(start), point - 15u);
    var remainder = bits_shift_left(bits_subtract(radicand, bits_from_top(start * start)), point + 15u - LEADING_BIT);
{% for later in range(digits) | reverse %}
    {
        let digit = quotient_digit(bits_low(bits_shift_right(remainder, point - 13u)), reciprocal, width);
        let next = bits_add(root, bits_shift_left(bits_from_word(digit), {{ later }}u * width));
        remainder = bits_subtract(bits_shift_left(remainder, width), bits_times(bits_add(root, next), digit));
        root = next;
    }
{% endfor %}
    let significand = float_last_digit(root, remainder, bits_add(root, root) | bits_from_word(1u));
    let aligned = bits_shift_left(significand, LEADING_BIT - 1u - point);
    let rounded = float_round_pack(false, u32((x.exponent + i32(BIAS - 2u)) >> 1u), aligned, mode);

    let nan = float_isnan(a) | float_signbit(a);
    return select(float_or_special(rounded, nan, !float_isfinite(a), false), a, float_class(a) == 0u);
}
