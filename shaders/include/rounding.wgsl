{# Unpacking, and the one round-and-pack that every emulated operation ends in. #}

// The exponent field, with 1 for zeros and subnormals.
fn {{ t }}_exponent(x: {{ B }}) -> u32 {
    return max({{ I }}_top({{ t }}_abs(x)) >> {{ F }}u, 1u);
}

// With the hidden bit, if x has one, at bit {{ f.fraction_bits }}.
fn {{ t }}_significand(x: {{ B }}) -> {{ B }} {
    let top = {{ I }}_top({{ t }}_abs(x));
    let with_hidden_bit = min(top, (top & ({{ t }}_min_normal - 1u)) | {{ t }}_min_normal);
    return {{ "with_hidden_bit" if N == 32 else "vec2(x.x, with_hidden_bit)" }};
}

// The leading one is bit {{ N - 2 }}, and `exponent` is that bit's biased exponent.
struct {{ t }}_normalised {
    significand: {{ B }},
    exponent: i32,
}

// `significand` is below 2^{{ N - 1 }}, and `exponent` is that of its bit {{ N - 2 }}. Zero stays zero.
fn {{ t }}_normalise(significand: {{ B }}, exponent: i32) -> {{ t }}_normalised {
    let shift = {{ I }}_leading_zeros(significand | {{ I }}_from_word(1u)) - 1u;
    return {{ t }}_normalised({{ I }}_shift_left(significand, shift), exponent - i32(shift));
}

fn {{ t }}_unpack(x: {{ B }}) -> {{ t }}_normalised {
    return {{ t }}_normalise({{ t }}_significand(x), i32({{ t }}_exponent(x)) + {{ N - 1 - f.precision }});
}

{% set extra = N - 1 - f.precision %}
// Bit {{ N - 2 }} of `significand` has the biased exponent `steps + 1`, and is set unless steps is 0.
// The last bit is sticky.
fn {{ t }}_round_pack(negative: bool, steps: u32, significand: {{ B }}, mode: u32) -> {{ B }} {
    let nearest = mode == NEAREST_EVEN;
    let away = rounds_away(negative, mode);
    let odd = ({{ I }}_low(significand) >> {{ extra }}u) & 1u;
    let increment = select(select(0u, {{ (2 ** extra - 1) | hex }}, away), {{ (2 ** (extra - 1) - 1) | hex }} + odd, nearest);
    let rounded = {{ I }}_shift_right({{ I }}_add(significand, {{ I }}_from_word(increment)), {{ extra }}u);
    // The hidden bit, and a carry out of it, add themselves to the exponent.
    let magnitude = rounded + {{ I }}_from_top(min(steps, {{ f.max_field }}u) << {{ F }}u);
    let limit = select({{ literal(f.infinity - 1) }}, {{ I }}_from_top({{ t }}_infinity), nearest | away);
{% if N == 32 %}
    return {{ t }}_signed(min(magnitude, limit), negative);
{% else %}
    return {{ t }}_signed(select(magnitude, limit, magnitude.y >= {{ t }}_infinity), negative);
{% endif %}
}

// Rounds a number of any exponent, or zero.
fn {{ t }}_round(negative: bool, x: {{ t }}_normalised, mode: u32) -> {{ B }} {
    let significand = {{ I }}_shift_right_sticky(x.significand, u32(clamp(1 - x.exponent, 0, {{ N - 1 }})));
    let steps = select(u32(max(x.exponent - 1, 0)), 0u, {{ I }}_is_zero(x.significand));
    return {{ t }}_round_pack(negative, steps, significand, mode);
}

fn {{ t }}_or_special(finite: {{ B }}, nan: bool, infinite: bool, negative: bool) -> {{ B }} {
    let infinity = {{ t }}_signed({{ I }}_from_top({{ t }}_infinity), negative);
    return select(finite, select(infinity, {{ I }}_from_top({{ t }}_nan), nan), nan | infinite);
}

{% for source in formats %}
{% set s = source.suffix %}
fn {{ t }}_from_{{ s }}(x: {{ bits_type(source) }}, mode: u32) -> {{ B }} {
    let unpacked = {{ s }}_unpack(x);
    let significand = {{ {(1, 2): "u64_from_high", (2, 1): "u64_high_sticky"}.get((source.words, f.words), "") }}(unpacked.significand);
    let rebiased = {{ t }}_normalised(significand, unpacked.exponent + ({{ f.bias - source.bias }}));
    let negative = {{ s }}_signbit(x);
    return {{ t }}_or_special({{ t }}_round(negative, rebiased, mode), {{ s }}_isnan(x), !{{ s }}_isfinite(x), negative);
}

{% endfor %}
// index is below 2^31.
fn {{ t }}_from_index(index: u32, mode: u32) -> {{ B }} {
    return {{ t }}_round(false, {{ t }}_normalise({{ I }}_from_word(index), {{ f.bias + N - 2 }}), mode);
}
