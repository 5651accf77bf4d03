{# One format's fields, and the operations that never round.

   In all templates of one format, `t` is its suffix and `B` the WGSL type of its bits, which is
   the `I`-prefixed integer of `N` bits. A 16-bit format lies in the low half, with zeros above.
   The constants describe the top word, where `F` bits of the fraction are. #}

const {{ t }}_sign = {{ top(f.sign) | hex }};

const {{ t }}_min_normal = {{ top(f.min_normal) | hex }};

const {{ t }}_one = {{ top(f.one) | hex }};

const {{ t }}_infinity = {{ top(f.infinity) | hex }};

const {{ t }}_nan = {{ top(f.nan) | hex }};

// The magnitude in one word, which compares exactly with the constants above.
fn {{ t }}_class(x: {{ B }}) -> u32 {
    return {{ "x" if N == 32 else "u64_high_sticky(x)" }} & ({{ t }}_sign - 1u);
}

fn {{ t }}_signbit(x: {{ B }}) -> bool { return ({{ I }}_top(x) & {{ t }}_sign) != 0u; }

fn {{ t }}_signed(magnitude: {{ B }}, negative: bool) -> {{ B }} {
    return magnitude | {{ I }}_from_top(select(0u, {{ t }}_sign, negative));
}

fn {{ t }}_abs(x: {{ B }}) -> {{ B }} { return x & ~{{ I }}_from_top({{ t }}_sign); }

fn {{ t }}_negative(x: {{ B }}) -> {{ B }} { return x ^ {{ I }}_from_top({{ t }}_sign); }

fn {{ t }}_copysign(x: {{ B }}, y: {{ B }}) -> {{ B }} {
    return {{ t }}_abs(x) | (y & {{ I }}_from_top({{ t }}_sign));
}

fn {{ t }}_isnan(x: {{ B }}) -> bool { return {{ t }}_class(x) > {{ t }}_infinity; }

fn {{ t }}_isfinite(x: {{ B }}) -> bool { return {{ t }}_class(x) < {{ t }}_infinity; }

fn {{ t }}_canonical(x: {{ B }}) -> {{ B }} {
    return select(x, {{ I }}_from_top({{ t }}_nan), {{ t }}_isnan(x));
}

// Integers that sort as the floats do, with -0 below +0.
fn {{ t }}_order(x: {{ B }}) -> {{ B }} {
    return x ^ select({{ I }}_from_top({{ t }}_sign), {{ literal(2 * f.sign - 1) }}, {{ t }}_signbit(x));
}

fn {{ t }}_ordered(x: {{ B }}, y: {{ B }}) -> bool {
    return max({{ t }}_class(x), {{ t }}_class(y)) <= {{ t }}_infinity;
}

fn {{ t }}_equal(x: {{ B }}, y: {{ B }}) -> bool {
    let same = {{ I }}_is_zero(x ^ y) & !{{ t }}_isnan(x);
    return same | ({{ t }}_class(x | y) == 0u);
}

fn {{ t }}_less(x: {{ B }}, y: {{ B }}) -> bool {
    let below = {{ I }}_less({{ t }}_order(x), {{ t }}_order(y));
    return below & {{ t }}_ordered(x, y) & ({{ t }}_class(x | y) != 0u);
}

fn {{ t }}_less_equal(x: {{ B }}, y: {{ B }}) -> bool {
    return {{ t }}_ordered(x, y) & !{{ t }}_less(y, x);
}

{% for name, smaller, larger in [("fmin", "x", "y"), ("fmax", "y", "x")] %}
fn {{ t }}_{{ name }}(x: {{ B }}, y: {{ B }}) -> {{ B }} {
    let first = {{ I }}_less({{ t }}_order({{ smaller }}), {{ t }}_order({{ larger }})) & !{{ t }}_isnan(x);
    return {{ t }}_canonical(select(y, x, first | {{ t }}_isnan(y)));
}

{% endfor %}
// The bit that is worth 1; the last bit if x is too large to have a fraction. |x| >= 1.
fn {{ t }}_unit(x: {{ B }}) -> {{ B }} {
    let field = clamp({{ t }}_class(x) >> {{ F }}u, {{ f.bias }}u, {{ f.bias + f.fraction_bits }}u);
    return {{ I }}_shift_left({{ I }}_from_word(1u), {{ f.bias + f.fraction_bits }}u - field);
}

// Adds `increment` to the magnitude and cuts the fraction off; below 1, gives 0 or 1.
fn {{ t }}_to_integer(x: {{ B }}, increment: {{ B }}, reaches_one: bool) -> {{ B }} {
    let fraction = {{ I }}_subtract({{ t }}_unit(x), {{ I }}_from_word(1u));
    let large = {{ I }}_add(x, increment & fraction) & ~fraction;
    let small = {{ t }}_copysign({{ I }}_from_top(select(0u, {{ t }}_one, reaches_one)), x);
    return {{ t }}_canonical(select(large, small, {{ t }}_class(x) < {{ t }}_one));
}

fn {{ t }}_floor(x: {{ B }}) -> {{ B }} {
    let negative = {{ t }}_signbit(x) & ({{ t }}_class(x) != 0u);
    return {{ t }}_to_integer(x, select({{ B }}(), ~{{ B }}(), negative), negative);
}

fn {{ t }}_rint(x: {{ B }}) -> {{ B }} {
    let unit = {{ t }}_unit(x);
    let even = {{ I }}_from_word(u32({{ I }}_is_zero(x & unit)));
    let increment = {{ I }}_subtract({{ I }}_shift_right(unit, 1u), even);
    return {{ t }}_to_integer(x, increment, {{ t }}_class(x) > {{ t }}_one - {{ t }}_min_normal);
}
