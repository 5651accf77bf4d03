//! Between bfloat16 and float32, whose high half it is.

fn bf16_widen(x: u32) -> f32 { return f32_from_bits(x << 16u); }

// To nearest even. The minimum keeps a NaN from carrying into the sign.
fn bf16_narrow(wide: f32) -> u32 {
    let x = f32_to_bits(wide);
    let magnitude = min(f32_abs(x), f32_nan) + 0x7fffu + ((x >> 16u) & 1u);
    return (magnitude | (x & f32_sign)) >> 16u;
}

// Two terms whose sum rounds as a * b + c does, although f32 has no more range than bfloat16. This
// needs a driver with no flaw.
fn bf16_terms_in_range(a: u32, b: u32, product: u32, c: f32) -> vec2<f32> {
    // An inexact product is below half the least subnormal, where it only has to stay above 0.
    let underflowed = (f32_class(product) == 0u) & bf16_both_nonzero(a, b);
    var terms = vec2(f32_from_bits(product | u32(underflowed)), c);
    if (f32_class(product) >= f32_infinity - 1u) & (max(bf16_class(a), bf16_class(b)) < bf16_infinity) {
        // |a| is above 1. Half the product adds exactly to any c that can bring it back in range.
        let halved = f32_capped(f32_barrier(bf16_widen(a - bf16_min_normal) * bf16_widen(b)));
        terms = vec2(halved, select(c, f32_capped(f32_barrier(halved + c)), f32_isfinite(f32_to_bits(c))));
    }
    return terms;
}

// The largest finite number in place of an infinity.
fn f32_capped(x: f32) -> f32 {
    let bits = f32_to_bits(x);
    return f32_from_bits(f32_copysign(min(f32_class(bits), f32_infinity - 1u), bits));
}
