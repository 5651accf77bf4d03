//! Conversions: unpack in the source's format, move the significand and the bias, and round once.

fn float_converted(x: Normalised, nan: bool, finite: bool, negative: bool, mode: u32) -> Bits {
    return float_or_special(float_round(negative, x, mode), nan, !finite, negative);
}

fn float_from_f16(x: u32, mode: u32) -> Bits {
    let source = f16_unpack(x);
    let moved = Normalised(bits_from_top(source.significand), source.exponent + (i32(BIAS) - i32(f16_bias)));
    return float_converted(moved, f16_isnan(x), f16_isfinite(x), f16_signbit(x), mode);
}

fn float_from_bf16(x: u32, mode: u32) -> Bits {
    let source = bf16_unpack(x);
    let moved = Normalised(bits_from_top(source.significand), source.exponent + (i32(BIAS) - i32(bf16_bias)));
    return float_converted(moved, bf16_isnan(x), bf16_isfinite(x), bf16_signbit(x), mode);
}

fn float_from_f32(x: u32, mode: u32) -> Bits {
    let source = f32_unpack(x);
    let moved = Normalised(bits_from_top(source.significand), source.exponent + (i32(BIAS) - i32(f32_bias)));
    return float_converted(moved, f32_isnan(x), f32_isfinite(x), f32_signbit(x), mode);
}

fn float_from_f64(x: vec2<u32>, mode: u32) -> Bits {
    let source = f64_unpack(x);
    let moved = Normalised(bits_fit(source.significand), source.exponent + (i32(BIAS) - i32(f64_bias)));
    return float_converted(moved, f64_isnan(x), f64_isfinite(x), f64_signbit(x), mode);
}

// index is below 2^31.
fn float_from_index(index: u32, mode: u32) -> Bits {
    return float_round(false, float_normalise(bits_from_word(index), i32(BIAS + LEADING_BIT)), mode);
}
