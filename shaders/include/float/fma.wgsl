//! a * b + c in integers: the exact product and c are added in Wide, and rounded once.
//!
//! Subnormals are not normalised. The product has wide_width - 2 - 2 PRECISION zeros below it, which
//! is at least 8. So wherever the lesser term loses bits, the sum keeps its rounding place above the
//! sticky bit.

// The significand, placed so that a product of two leaves its top two bits clear.
fn float_factor(x: Bits) -> Bits {
    return bits_shift_left(float_significand(x), wide_width / 2u - 1u - PRECISION);
}

// a * b + c, rounded once.
fn float_emulated_fma(a: Bits, b: Bits, c: Bits, mode: u32) -> Bits {
    let subtract = float_signbit(a ^ b ^ c);
    let least_factor = min(float_class(a), float_class(b));
    let greatest_factor = max(float_class(a), float_class(b));

    // A zero product gets an exponent below any of c, so that it shifts no bit out of c.
    let exponent = i32(float_exponent(a) + float_exponent(b)) - i32(BIAS - 1u);
    let product = wide_term(wide_product(float_factor(a), float_factor(b)), select(exponent, 0, least_factor == 0u));
    let narrow = float_term(c);
    let addend = wide_term(wide_from_high(narrow.magnitude), narrow.exponent);
    let sum = wide_sum(product, addend, float_signbit(a ^ b), subtract, mode);
    let rounded = float_round_pack(sum.negative, sum.steps, wide_high_sticky(sum.significand), mode);

    let greatest = max(greatest_factor, float_class(c));
    let product_infinite = greatest_factor == INFINITY;
    let invalid = product_infinite & ((least_factor == 0u) | (subtract & !float_isfinite(c)));
    let infinity_negative = float_signbit(select(c, a ^ b, product_infinite));
    return float_or_special(rounded, invalid | (greatest > INFINITY), greatest == INFINITY, infinity_negative);
}
