{# Sums and fused products, to nearest, on a driver whose one flaw is that it flushes subnormals.

   Small terms are scaled up by 2^K, so that the hardware meets no subnormal that matters. Below, m is
   the least normal number, M is 2^K m, and the grid is the scaled spacing of the subnormals.
   Magnitudes are compared as bits. Constants may fold in the tests, but are hidden from the
   arithmetic. A result may be any NaN. #}
{% set p = f.precision %}
{# Signed, which some processors compare faster. #}
{% set U = "i%d" % f.width %}
{# A product that nearly cancels a subnormal has bits down to 2^-3p m. #}
{% set K = 3 * p %}
{# From 2^T m on, a product has no bit below 4m. #}
{% set T = 2 * p + 2 %}
{% macro bits(value) %}{{ "%#x" % value }}{{ "li" if f.width == 64 else "i" }}{% endmacro %}
{# The bits of 2^n m; and what scaling by 2^n adds to bits. #}
{% macro power(n) %}{{ bits((n + 1) * f.min_normal) }}{% endmacro %}
{% macro shift(n) %}{{ bits(n * f.min_normal) }}{% endmacro %}
{% set sign, magnitude = "~" ~ bits(f.magnitude), bits(f.magnitude) %}

fn {{ t }}_joined(x: {{ B }}) -> {{ U }} { return bitcast<{{ U }}>({{ I }}_joined(x)); }

fn {{ t }}_split(x: {{ U }}) -> {{ B }} { return {{ I }}_split(bitcast<{{ I }}>(x)); }

fn {{ t }}_hidden(x: {{ U }}) -> {{ U }} { return x{{ " | %s(runtime_zero)" % U if barriers }}; }

// These three have no barrier: their results meet integer comparisons, or are hidden before reuse.
fn {{ t }}_sum_of(x: {{ U }}, y: {{ U }}) -> {{ U }} { return bitcast<{{ U }}>(bitcast<{{ t }}>(x) + bitcast<{{ t }}>(y)); }

// Of magnitudes. A NaN could have any sign.
fn {{ t }}_product_of(x: {{ U }}, y: {{ U }}) -> {{ U }} {
    return bitcast<{{ U }}>(bitcast<{{ t }}>(x) * bitcast<{{ t }}>(y)) & {{ magnitude }};
}

fn {{ t }}_fma_of(x: {{ U }}, y: {{ U }}, z: {{ U }}) -> {{ U }} {
    return bitcast<{{ U }}>(fma(bitcast<{{ t }}>(x), bitcast<{{ t }}>(y), bitcast<{{ t }}>(z)));
}

// 2^K x, for a magnitude below 1. A subnormal gains a hidden bit here, which is taken off again.
fn {{ t }}_scaled_up(x: {{ U }}) -> {{ U }} {
    let raised = x + {{ shift(K) }};
    return min(raised, {{ t }}_sum_of(raised + {{ shift(1) }}, {{ sign }} | {{ power(K) }}));
}

// The inverse, for a magnitude on the grid.
fn {{ t }}_scaled_down(x: {{ U }}) -> {{ U }} {
    return max(x, {{ t }}_sum_of(x, {{ power(K) }}) - {{ shift(1) }}) - {{ shift(K) }};
}

fn {{ t }}_scaled_add(first: {{ B }}, second: {{ B }}) -> {{ B }} {
    let a = {{ t }}_joined(first);
    let b = {{ t }}_joined(second);
    // Beside a larger term, a subnormal changes nothing, and the sum cannot be one.
    let low = max(a & {{ magnitude }}, b & {{ magnitude }}) < {{ power(p + 2) }};
    let sum = {{ t }}_hidden({{ t }}_sum_of(
        {{ t }}_hidden(select(a, {{ t }}_scaled_up(a & {{ magnitude }}) | (a & {{ sign }}), low)),
        {{ t }}_hidden(select(b, {{ t }}_scaled_up(b & {{ magnitude }}) | (b & {{ sign }}), low)),
    ));
    return {{ t }}_split(select(sum, {{ t }}_scaled_down(sum & {{ magnitude }}) | (sum & {{ sign }}), low));
}

fn {{ t }}_scaled_subtract(a: {{ B }}, b: {{ B }}) -> {{ B }} {
    return {{ t }}_scaled_add(a, {{ t }}_negative(b));
}

fn {{ t }}_scaled_fma(first: {{ B }}, second: {{ B }}, third: {{ B }}) -> {{ B }} {
    let a = {{ t }}_joined(first);
    let b = {{ t }}_joined(second);
    let c = {{ t }}_joined(third);
    let product_sign = (a ^ b) & {{ sign }};
    let lesser = {{ t }}_hidden(min(a & {{ magnitude }}, b & {{ magnitude }}));
    let greater = {{ t }}_hidden(max(a & {{ magnitude }}, b & {{ magnitude }}));
    let addend = c & {{ magnitude }};

    // A small factor goes up. If both terms are low, so does c; else the other factor comes down.
    // In place of what is subnormal even then stands m, since just its sign can matter.
    let small = lesser < {{ bits(f.one) }};
    let factor = select(lesser, {{ t }}_scaled_up(lesser), small);
    let low = small & (addend < {{ power(T) }}) & ({{ t }}_product_of(factor, greater) < {{ power(T + K) }});
    let x = factor | product_sign;
    let y = max(select(greater, {{ t }}_product_of(greater, {{ bits(f.one - K * f.min_normal) }}), small & !low), {{ power(0) }});
    let lifted = select(max(addend, {{ power(0) }}), {{ t }}_scaled_up(addend), low);
    let z = {{ t }}_hidden(select(lifted, addend, addend == {{ bits(0) }}) | (c & {{ sign }}));
    let fused = {{ t }}_hidden({{ t }}_fma_of(x, y, z));
    let size = fused & {{ magnitude }};
    // A product alone may still underflow, and a flush need not keep the sign.
    let result_sign = select(fused & {{ sign }}, product_sign, (addend == {{ bits(0) }}) & (lesser != {{ bits(0) }}));

    // Below M, round again from the terms, with an offset that puts the sum between M and 2M. Being
    // opposite to z, it adds to z exactly, unless z is so large that `fused` is on the grid already.
    let offset = select({{ power(K) }}, {{ power(K + 1) }}, result_sign == (c & {{ sign }}));
    let on_grid = addend > {{ power(p) }};
    let offset_addend = {{ t }}_hidden({{ t }}_sum_of(select(z, fused, on_grid), offset | (~c & {{ sign }})));
    let rounded = select({{ t }}_fma_of(x, y, offset_addend), offset_addend, on_grid) & {{ magnitude }};
    let subnormal = max(rounded, offset) - min(rounded, offset);
    return {{ t }}_split(select(size, select(size - {{ shift(K) }}, subnormal, size < {{ power(K) }}), low) | result_sign);
}

fn {{ t }}_scaled_multiply(a: {{ B }}, b: {{ B }}) -> {{ B }} {
    return {{ t }}_scaled_fma(a, b, {{ literal(f.sign) }});
}
