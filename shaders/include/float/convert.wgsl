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

// The last bit of 64 is given up, so that the top one is clear. It stays as a sticky bit.
fn float_from_magnitude(magnitude: vec2<u32>, negative: bool, mode: u32) -> Bits {
    let zeros = u64_leading_zeros(magnitude | vec2(1u, 0u));
    let significand = u64_shift_right_sticky(u64_shift_left(magnitude, zeros), 1u);
    return float_round(negative, Normalised(bits_fit(significand), i32(BIAS + 63u - zeros)), mode);
}

fn float_from_u64(x: vec2<u32>, mode: u32) -> Bits { return float_from_magnitude(x, false, mode); }

fn float_from_i64(x: vec2<u32>, mode: u32) -> Bits {
    let negative = i32(x.y) < 0;
    return float_from_magnitude(select(x, u64_subtract(vec2(0u), x), negative), negative, mode);
}

fn float_from_u32(x: u32, mode: u32) -> Bits { return float_from_magnitude(vec2(x, 0u), false, mode); }

fn float_from_i32(x: u32, mode: u32) -> Bits {
    return float_from_magnitude(vec2(select(x, 0u - x, i32(x) < 0), 0u), i32(x) < 0, mode);
}
