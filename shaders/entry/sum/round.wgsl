{# Rounds a window once, and stores it. The generic names are those of the result's format.

   The leading 63 bits of the magnitude are kept, and the rest are folded into the last of them. That
   is rounding to odd, which leaves the final rounding as it would be for the exact sum. #}
{% import "entry/elements.wgsl" as elements %}
fn store_rounded(row: u32, window: Window) {
    let negative = i32(window.words[WINDOW_WORDS - 1]) < 0;
    let flip = 0u - u32(negative);
    var carry = negative;
    // Whether any lower word is not zero, the two words below the highest non-zero one, and that one.
    var head = vec4(0u);
    var top = 0;
    var recent = vec3(0u);
{% for k in range(grid.window_words) %}
    {
        let word = (window.words[{{ k }}] ^ flip) + u32(carry);
        carry &= word == 0u;
        head = select(head, vec4(recent, word), word != 0u);
        top = select(top, {{ k }}, word != 0u);
        recent = vec3(recent.x | recent.y, recent.z, word);
    }
{% endfor %}
    let zeros = u32_leading_zeros(head.w | 1u);
    let leading = u128_shift_left(vec4(0u, head.yzw), zeros);
    let significand = u64_shift_right_sticky(u128_high_sticky(leading), 1u) | vec2(min(head.x, 1u), 0u);
    let exponent = window.base + 32 * top - i32(zeros) + (31 + UNIT + i32(BIAS));
    let unrounded = Normalised({{ "u64_high_sticky" if job.result.words == 1 }}(significand), exponent);

    // Terms that cancel give -0 only when rounding down; zeros of one sign keep it.
    let signs = window.flags & (MET_PLUS | MET_MINUS);
    let zero_negative = {{ "(signs & MET_MINUS) != 0u" if job.rounding.name == "DOWN" else "signs == MET_MINUS" }};
    let rounded = float_round(select(negative, zero_negative, head.w == 0u), unrounded, {{ job.rounding.name }});

    let infinities = window.flags & (MET_PLUS_INFINITY | MET_MINUS_INFINITY);
    let invalid = MET_NAN | select(0u, MET_LOW_SPECIAL, infinities == 0u);
    let nan = ((window.flags & invalid) != 0u) | (infinities == (MET_PLUS_INFINITY | MET_MINUS_INFINITY));
    let value = float_or_special(rounded, nan, infinities != 0u, infinities == MET_MINUS_INFINITY);
    let place = params.result_offset + row;
    {{ elements.store("results", job.result, "place", "value") }}
}
