//! a + b in integers, rounded once.
//!
//! Each term has at least 6 zero bits below it. The lesser loses bits only when it is shifted further
//! than that, and then the sum cancels at most one bit, so the sticky bit stays below the rounding place.

// The magnitude of x, with room above it for a carry and a sign.
fn float_term(x: Bits) -> bits_term {
    return bits_term(bits_shift_left(float_significand(x), EXTRA_BITS - 1u), i32(float_exponent(x)));
}

fn float_emulated_add(a: Bits, b: Bits, mode: u32) -> Bits {
    let subtract = float_signbit(a ^ b);
    let sum = bits_sum(float_term(a), float_term(b), float_signbit(a), subtract, mode);
    let rounded = float_round_pack(sum.negative, sum.steps, sum.significand, mode);

    let greatest = max(float_class(a), float_class(b));
    let invalid = subtract & (min(float_class(a), float_class(b)) == INFINITY);
    let infinity_negative = float_signbit(select(a, b, float_isfinite(a)));
    return float_or_special(rounded, invalid | (greatest > INFINITY), greatest == INFINITY, infinity_negative);
}

fn float_emulated_subtract(a: Bits, b: Bits, mode: u32) -> Bits {
    return float_emulated_add(a, float_negative(b), mode);
}
