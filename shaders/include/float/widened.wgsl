//! a * b + c for formats of at most 32 bits, on a driver that need not fuse.
//!
//! The product is exact in Double. The sum is rounded to odd there, with at least two bits to spare, so
//! narrowing it rounds as the exact sum would. A directed mode then steps to a neighbour if it must.
//! ../widening/ holds each format's `widen` and `narrow`.

// Rounding down is rounding the negated operation up, zeros included. The barrier comes last: an
// XOR of two values that hold the run-time zero can cancel it.
fn float_mirrored(x: Bits, mode: u32) -> Bits { return select(x, float_opaque(x ^ SIGN), mode == DOWN); }

fn float_widened_fma(a: Bits, b: Bits, c: Bits, mode: u32) -> Bits {
    let factor = float_mirrored(a, mode);
    let addend = float_widen(float_mirrored(c, mode));
    let product = double_barrier(float_widen(factor) * float_widen(b));
{% if f.suffix != "bf16" %}
    let odd = double_sum_to_odd(product, addend);
    let may_underflow = odd != 0.0;
{% elif guards %}
    let odd = double_sum_to_odd(product, addend);
    // f32 has no more range. Above these bounds, every term is a multiple of the least normal f32.
    let magnitude = f32_class(f32_to_bits(product));
    risk |= (magnitude < 17u * f32_min_normal) & float_both_nonzero(a, b);
    risk |= float_is_tiny(c, 9u * MIN_NORMAL);
    risk |= magnitude - (f32_infinity - 1u) < 2u;
    let may_underflow = false;
{% else %}
    let terms = bf16_terms_in_range(factor, b, f32_to_bits(product), addend);
    let odd = double_sum_to_odd(terms.x, terms.y);
    let may_underflow = false;
{% endif %}
    let nearest = float_result(float_opaque(float_narrow(odd)), may_underflow);
    if mode == NEAREST_EVEN {
        return nearest;
    }
    let exact = abs(odd);
    let rounded = float_widen(float_abs(nearest));
    let away = (mode != TOWARD_ZERO) & !float_signbit(nearest);
    return float_mirrored(nearest + select(0u - u32(rounded > exact), u32(rounded < exact), away), mode);
}
