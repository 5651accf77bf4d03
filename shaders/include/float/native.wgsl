//! The driver's own float32 and float64 arithmetic, to nearest even. Each result passes a barrier,
//! and then the checks of guards.wgsl.

fn float_from_bits(x: Bits) -> Float { return bitcast<Float>(bits_joined(x)); }

fn float_to_bits(x: Float) -> Bits { return bits_split(bitcast<NativeUint>(x)); }

fn float_native_add(a: Bits, b: Bits) -> Bits {
    let sum = float_from_bits(a) + float_from_bits(b);
    return float_result(float_to_bits(float_barrier(sum)), !bits_is_zero(float_abs(a ^ b)));
}

// Mesa folds x - x to 0, also for infinity and NaN.
fn float_native_subtract(a: Bits, b: Bits) -> Bits {
    return float_native_add(a, float_opaque(float_negative(b)));
}

fn float_native_multiply(a: Bits, b: Bits) -> Bits {
    let product = float_from_bits(a) * float_from_bits(b);
    return float_result(float_to_bits(float_barrier(product)), float_both_nonzero(a, b));
}

fn float_native_fma(a: Bits, b: Bits, c: Bits) -> Bits {
    let fused = fma(float_from_bits(a), float_from_bits(b), float_from_bits(c));
    // A product that cancels any larger c has no bit below the normal range.
    let small_addend = float_class(c) < (2u * PRECISION + 2u) * MIN_NORMAL;
    return float_result(float_to_bits(float_barrier(fused)), small_addend & float_both_nonzero(a, b));
}

// x + y rounded to odd, which a narrower format can round again without harm. Each difference is
// either exact or cannot err across the operand that it is compared with.
fn float_sum_to_odd(x: Float, y: Float) -> Float {
    let sum = float_barrier(x + y);
    let x_part = float_barrier(sum - y);
    let y_part = float_barrier(sum - x);
    let above = (x_part > x) | (y_part > y);
    let inexact = above | (x_part < x) | (y_part < y);
    let too_far = inexact & (above != (sum < 0.0));
    return bitcast<Float>((bitcast<NativeUint>(sum) - NativeUint(too_far)) | NativeUint(inexact));
}
