{# Rounded arithmetic in u32 alone. It has no branch and no loop: some drivers pay for both sides of
   a branch, and count iterations. #}
{% set p = f.precision %}
{% set M = 32 if f.width == 16 else 2 * N %}
{% set W = "u%d" % M %}

{# Declares `rounded`: `first` plus or minus `second`, which are M-bit integers below 2^(M - 2). Each
   exponent is that of bit M - 3, and the greater one is at least 1. #}
{% macro add_and_round(M) %}
{% set W = "u%d" % M %}
    // Align.
    let swap = second_exponent > first_exponent;
    let exponent = u32(max(first_exponent, second_exponent));
    let distance = min(u32(abs(first_exponent - second_exponent)), {{ M - 1 }}u);
    let small = {{ W }}_shift_right_sticky(select(second, first, swap), distance);

    // Add. To subtract: ~big + small is small - big - 1, and its complement is big - small.
    let partial = {{ W }}_add(select(first, second, swap) ^ {{ integer_type(M) }}(0u - u32(subtract)), small);
    let complement = u32(i32({{ W }}_top(partial)) >> 31u);
    let flipped = subtract & (complement == 0u);
    let sum = {{ W }}_increment_if(partial ^ {{ integer_type(M) }}(complement), flipped);
    let zero = {{ W }}_is_zero(sum);
    let negative = select(first_negative != ((swap & subtract) != flipped), mode == DOWN, zero & subtract);

    // Normalise, but not below the least exponent.
    let shift = min(({{ W }}_leading_zeros(sum) - 1u) & {{ M - 1 }}u, exponent);
    let significand = {{ "" if M == N else W ~ "_high_sticky" }}({{ W }}_shift_left(sum, shift));
    let rounded = {{ t }}_round_pack(negative, select(exponent - shift, 0u, zero), significand, mode);
{% endmacro %}

// The significand at the top of half a {{ W }}, less one bit.
fn {{ t }}_factor(x: {{ B }}) -> {{ B }} {
    return {{ I }}_shift_left({{ t }}_significand(x), {{ M // 2 - 1 - p }}u);
}

// a * b + c, rounded once. Subnormals are not normalised: the product has {{ M - 2 - 2 * p }} zero bits
// below it, so wherever the smaller term loses bits, the sum keeps {{ p + 2 }} above the sticky one.
fn {{ t }}_emulated_fma(a: {{ B }}, b: {{ B }}, c: {{ B }}, mode: u32) -> {{ B }} {
    let first_negative = {{ t }}_signbit(a ^ b);
    let subtract = {{ t }}_signbit(a ^ b ^ c);
    let least_factor = min({{ t }}_class(a), {{ t }}_class(b));
    let greatest_factor = max({{ t }}_class(a), {{ t }}_class(b));

    // Multiply. Both terms are below 2^{{ M - 2 }}, and each exponent is that of bit {{ M - 3 }}.
    let first = {{ W }}_product({{ t }}_factor(a), {{ t }}_factor(b));
{% if M == 32 %}
    let second = {{ t }}_factor(c) << 15u;
{% else %}
    let second = {{ W }}_from_high({{ I }}_shift_left({{ t }}_significand(c), {{ N - 2 - p }}u));
{% endif %}
    let first_exponent = select(i32({{ t }}_exponent(a) + {{ t }}_exponent(b)) - {{ f.bias - 1 }}, 0, least_factor == 0u);
    let second_exponent = i32({{ t }}_exponent(c));

{{ add_and_round(M) }}
    let greatest = max(greatest_factor, {{ t }}_class(c));
    let product_infinite = greatest_factor == {{ t }}_infinity;
    let invalid = product_infinite & ((least_factor == 0u) | (subtract & !{{ t }}_isfinite(c)));
    let infinity_negative = {{ t }}_signbit(select(c, a ^ b, product_infinite));
    return {{ t }}_or_special(rounded, invalid | (greatest > {{ t }}_infinity), greatest == {{ t }}_infinity, infinity_negative);
}

// As fma(a, 1, b), in half the width.
fn {{ t }}_emulated_add(a: {{ B }}, b: {{ B }}, mode: u32) -> {{ B }} {
    let first_negative = {{ t }}_signbit(a);
    let subtract = {{ t }}_signbit(a ^ b);
    let first = {{ I }}_shift_left({{ t }}_significand(a), {{ N - 2 - p }}u);
    let second = {{ I }}_shift_left({{ t }}_significand(b), {{ N - 2 - p }}u);
    let first_exponent = i32({{ t }}_exponent(a));
    let second_exponent = i32({{ t }}_exponent(b));

{{ add_and_round(N) }}
    let greatest = max({{ t }}_class(a), {{ t }}_class(b));
    let invalid = subtract & (min({{ t }}_class(a), {{ t }}_class(b)) == {{ t }}_infinity);
    let infinity_negative = {{ t }}_signbit(select(a, b, {{ t }}_isfinite(a)));
    return {{ t }}_or_special(rounded, invalid | (greatest > {{ t }}_infinity), greatest == {{ t }}_infinity, infinity_negative);
}

fn {{ t }}_emulated_subtract(a: {{ B }}, b: {{ B }}, mode: u32) -> {{ B }} {
    return {{ t }}_emulated_add(a, {{ t }}_negative(b), mode);
}

{% set digits = -(-(p + 2) // 12) %}
{% set width = -(-(p + 2) // digits) %}
{% set point = N - 4 %}
// Long division, {{ width }} bits at a time, in fixed point with {{ point }} fraction bits. The remainder stays
// below twice the divisor.
fn {{ t }}_emulated_divide(a: {{ B }}, b: {{ B }}, mode: u32) -> {{ B }} {
    let x = {{ t }}_unpack(a);
    let y = {{ t }}_unpack(b);
    let divisor = {{ I }}_shift_right(y.significand, 2u);
    let reciprocal = reciprocal_of({{ I }}_top(divisor) >> 13u);
    var remainder = {{ I }}_shift_right(x.significand, 2u);
    var quotient = {{ B }}();
{% for k in range(digits) %}
    let digit{{ k }} = quotient_digit({{ I }}_top(remainder) >> 14u, reciprocal, {{ width }}u);
    remainder = {{ I }}_subtract({{ I }}_shift_left(remainder, {{ width }}u), {{ I }}_times(divisor, digit{{ k }}));
    quotient = {{ I }}_add({{ I }}_shift_left(quotient, {{ width }}u), {{ I }}_from_word(digit{{ k }}));
{% endfor %}
    let significand = {{ t }}_last_digit(quotient, remainder, divisor);
    let unrounded = {{ t }}_normalise(significand, x.exponent - y.exponent + {{ f.bias + N - 3 - digits * width }});

    let negative = {{ t }}_signbit(a ^ b);
    let dividend_class = {{ t }}_class(a);
    let divisor_class = {{ t }}_class(b);
    let rounded = select({{ t }}_signed({{ B }}(), negative), {{ t }}_round(negative, unrounded, mode), {{ t }}_isfinite(b));
    let infinite = (dividend_class == {{ t }}_infinity) | (divisor_class == 0u);
    let nan = !{{ t }}_ordered(a, b) | (infinite & (dividend_class == divisor_class));
    return {{ t }}_or_special(rounded, nan, infinite, negative);
}

// Corrects an estimate that may be 1 too small, and appends a sticky bit.
fn {{ t }}_last_digit(estimate: {{ B }}, remainder: {{ B }}, divisor: {{ B }}) -> {{ B }} {
    let short = !{{ I }}_less(remainder, divisor) & !{{ I }}_is_zero(remainder);
    let exact = {{ I }}_is_zero(remainder) | {{ I }}_is_zero(remainder ^ divisor);
    return {{ I }}_add({{ I }}_shift_left(estimate, 1u), {{ I }}_from_word(2u * u32(short) + u32(!exact)));
}

{% set digits = [-(-(p + 1 - 15) // 12), 1] | max %}
{% set width = 12 if digits == 1 else -(-(p + 1 - 15) // digits) %}
{% set point = 15 + digits * width %}
// 16 bits of the root come from the top word, the rest {{ width }} at a time, in fixed point with {{ point }}
// fraction bits. With j bits known, remainder is (x - root^2) * 2^j, which stays below 8.
fn {{ t }}_emulated_sqrt(a: {{ B }}, mode: u32) -> {{ B }} {
    let x = {{ t }}_unpack(a);
    let radicand = {{ I }}_shift_left(x.significand, u32(~x.exponent & 1));
    let start = integer_sqrt({{ I }}_top(radicand));
    let reciprocal = reciprocal_of(start);
    var root = {{ I }}_shift_left({{ I }}_from_word(start), {{ point - 15 }}u);
    var remainder = {{ I }}_shift_left({{ I }}_subtract(radicand, {{ I }}_from_top(start * start)), {{ point + 15 - (N - 2) }}u);
{% for k in range(digits) %}
    let digit{{ k }} = quotient_digit({{ I }}_low({{ I }}_shift_right(remainder, {{ point - 13 }}u)), reciprocal, {{ width }}u);
    let root{{ k }} = {{ I }}_add(root, {{ I }}_shift_left({{ I }}_from_word(digit{{ k }}), {{ (digits - 1 - k) * width }}u));
    remainder = {{ I }}_subtract({{ I }}_shift_left(remainder, {{ width }}u), {{ I }}_times({{ I }}_add(root, root{{ k }}), digit{{ k }}));
    root = root{{ k }};
{% endfor %}
    let significand = {{ t }}_last_digit(root, remainder, {{ I }}_add(root, root) | {{ I }}_from_word(1u));
    let aligned = {{ I }}_shift_left(significand, {{ N - 3 - point }}u);
    let rounded = {{ t }}_round_pack(false, u32((x.exponent + {{ f.bias - 2 }}) >> 1u), aligned, mode);

    let nan = {{ t }}_isnan(a) | {{ t }}_signbit(a);
    return select({{ t }}_or_special(rounded, nan, !{{ t }}_isfinite(a), false), a, {{ t }}_class(a) == 0u);
}
