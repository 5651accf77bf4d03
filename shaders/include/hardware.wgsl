{# Arithmetic on the driver's floats, for one format and one plan.

   A result may be any NaN. Every operand has either come out of one of these functions or passed
   through `admit`. `guards` names the driver's flaws; each one sets `risk` where it could matter. #}
{% set p = f.precision %}

// Hides a value's origin from the compiler, constants included.
fn {{ t }}_opaque(x: {{ B }}) -> {{ B }} { return x{{ " | %s(runtime_zero)" % B if barriers }}; }

// Whether a magnitude is above 0 and below `bound`.
fn {{ t }}_is_tiny(x: {{ B }}, bound: u32) -> bool { return {{ t }}_class(x) - 1u < bound - 1u; }

fn {{ t }}_admit(x: {{ B }}) -> {{ B }} {
{% if "subnormals" in guards %}
    risk |= {{ t }}_is_tiny(x, {{ t }}_min_normal);
{% endif %}
{% if "specials" in guards %}
    risk |= !{{ t }}_isfinite(x);
{% endif %}
    return {{ t }}_opaque(x);
}

// `may_underflow` is false where the operands prove that a result below the normal range is 0.
fn {{ t }}_result(x: {{ B }}, may_underflow: bool) -> {{ B }} {
{% if "subnormals" in guards %}
    risk |= may_underflow & ({{ t }}_class(x) < {{ t }}_min_normal);
{% endif %}
{% if "zero_sign" in guards %}
    risk |= {{ t }}_class(x) == 0u;
{% endif %}
{% if "specials" in guards %}
    risk |= {{ t }}_class(x) >= {{ t }}_infinity - 1u;
{% endif %}
    return x;
}

fn {{ t }}_both_nonzero(a: {{ B }}, b: {{ B }}) -> bool {
    return min({{ t }}_class(a), {{ t }}_class(b)) != 0u;
}

{% if f.width > 16 %}
{% set U = "u%d" % f.width %}
fn {{ t }}_barrier(x: {{ t }}) -> {{ t }} {
    return {{ "bitcast<%s>(bitcast<%s>(x) | %s(runtime_zero))" % (t, U, U) if barriers else "x" }};
}

fn {{ t }}_native_add(a: {{ B }}, b: {{ B }}) -> {{ B }} {
    let sum = {{ t }}_from_bits(a) + {{ t }}_from_bits(b);
    return {{ t }}_result({{ t }}_to_bits({{ t }}_barrier(sum)), !{{ I }}_is_zero({{ t }}_abs(a ^ b)));
}

// Mesa folds x - x to 0, also for infinity and NaN.
fn {{ t }}_native_subtract(a: {{ B }}, b: {{ B }}) -> {{ B }} {
    return {{ t }}_native_add(a, {{ t }}_opaque({{ t }}_negative(b)));
}

fn {{ t }}_native_multiply(a: {{ B }}, b: {{ B }}) -> {{ B }} {
    let product = {{ t }}_from_bits(a) * {{ t }}_from_bits(b);
    return {{ t }}_result({{ t }}_to_bits({{ t }}_barrier(product)), {{ t }}_both_nonzero(a, b));
}

// A product that cancels a c of this size has no bit below the normal range.
fn {{ t }}_native_fma(a: {{ B }}, b: {{ B }}, c: {{ B }}) -> {{ B }} {
    let fused = fma({{ t }}_from_bits(a), {{ t }}_from_bits(b), {{ t }}_from_bits(c));
    let small_addend = {{ t }}_class(c) < {{ 2 * p + 2 }}u * {{ t }}_min_normal;
    return {{ t }}_result({{ t }}_to_bits({{ t }}_barrier(fused)), small_addend & {{ t }}_both_nonzero(a, b));
}

// x + y rounded to odd, which a narrower format can round again without harm. Each difference is
// either exact or cannot err across the operand that it is compared with.
fn {{ t }}_sum_to_odd(x: {{ t }}, y: {{ t }}) -> {{ t }} {
    let sum = {{ t }}_barrier(x + y);
    let x_part = {{ t }}_barrier(sum - y);
    let y_part = {{ t }}_barrier(sum - x);
    let above = (x_part > x) | (y_part > y);
    let inexact = above | (x_part < x) | (y_part < y);
    let too_far = inexact & (above != (sum < 0.0));
    return bitcast<{{ t }}>((bitcast<{{ U }}>(sum) - {{ U }}(too_far)) | {{ U }}(inexact));
}

{% endif %}
{% if f.width < 64 %}
{% set w = "f32" if f.width == 16 else "f64" %}
{% if t == "f32" %}
fn f32_widen(x: u32) -> f64 { return f64(f32_from_bits(x)); }

fn f32_narrow(x: f64) -> u32 { return f32_to_bits(f32(x)); }

// The largest finite number in place of an infinity.
fn f32_capped(x: f32) -> f32 {
    let bits = f32_to_bits(x);
    return f32_from_bits(f32_copysign(min(f32_class(bits), f32_infinity - 1u), bits));
}

{% elif t == "f16" %}
fn f16_widen(x: u32) -> f32 { return unpack2x16float(x).x; }

// To nearest even. Adding 2^13 times the power of two below |x| leaves just the bits of a float16,
// as an integer in the sum's last places. pack2x16float may round either way.
fn f16_narrow(wide: f32) -> u32 {
    let x = f32_to_bits(wide);
    let binade = clamp(x & f32_infinity, 113u << 23u, 143u << 23u);
    let shifter = binade + (13u << 23u);
    let sum = f32_opaque(f32_to_bits(f32_from_bits(f32_abs(x)) + f32_from_bits(shifter)));
    let magnitude = min(sum - shifter + ((binade >> 13u) - (113u << 10u)), f16_infinity);
    return magnitude | select(0u, f16_nan, f32_isnan(x)) | ((x >> 16u) & f16_sign);
}

{% else %}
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

{% endif %}
// The product is exact in {{ w }}. Rounding down is rounding the negated operation up, zeros included.
fn {{ t }}_widened_fma(a: u32, b: u32, c: u32, mode: u32) -> u32 {
    let mirror = select(0u, {{ t }}_opaque({{ t }}_sign), mode == DOWN);
    let product = {{ w }}_barrier({{ t }}_widen(a ^ mirror) * {{ t }}_widen(b));
{% if t == "bf16" and not guards %}
    let terms = bf16_terms_in_range(a ^ mirror, b, f32_to_bits(product), bf16_widen(c ^ mirror));
    let odd = f32_sum_to_odd(terms.x, terms.y);
{% else %}
    let odd = {{ w }}_sum_to_odd(product, {{ t }}_widen(c ^ mirror));
{% endif %}
{% if t == "bf16" and guards %}
    // f32 has no more range. Above these bounds, every term is a multiple of the least normal f32.
    let magnitude = f32_class(f32_to_bits(product));
    risk |= (magnitude < 17u * f32_min_normal) & bf16_both_nonzero(a, b);
    risk |= bf16_is_tiny(c, 9u * bf16_min_normal);
    risk |= magnitude - (f32_infinity - 1u) < 2u;
{% endif %}
    let nearest = {{ t }}_result({{ t }}_opaque({{ t }}_narrow(odd)), {{ "false" if t == "bf16" else "odd != 0.0" }});
    if mode == NEAREST_EVEN {
        return nearest;
    }
    let exact = abs(odd);
    let rounded = {{ t }}_widen({{ t }}_abs(nearest));
    let away = (mode != TOWARD_ZERO) & !{{ t }}_signbit(nearest);
    return (nearest + select(0u - u32(rounded > exact), u32(rounded < exact), away)) ^ mirror;
}
{% endif %}
