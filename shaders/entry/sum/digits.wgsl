{# Statements on the local variables `digits`, `low`, `high` and `flags`. They are macros, since a
   function would copy the array. Digits outside `low` to `high` are 0, and `low` is at least MARGIN. #}

{# Adds a `term` of each_term.wgsl. #}
{% macro deposit(grid) %}
        // An infinite term that is also zero is the product of the two.
        let infinity = select(MET_PLUS_INFINITY, MET_MINUS_INFINITY, term.negative);
        let special = select(select(infinity, MET_NAN, term.zero | (term.excess > 0)), MET_LOW_SPECIAL, low_product);
        flags |= select(0u, select(MET_PLUS, MET_MINUS, term.negative) | select(0u, special, term.excess >= 0), present);
        let pieces = spread(term, u32(term.position) & 15u);
        let first = term.position >> 4u;
        let sign = select(0, select(1, -1, term.negative), present);
{% for k in range(grid.term_digits) %}
        digits[first + {{ k }}] += sign * i32(pieces[{{ k // 2 }}] {{ ">> 16u" if k % 2 else "& 0xffffu" }});
{% endfor %}
        low = select(min(low, first), low, term.zero);
        high = select(max(high, first + TERM_DIGITS), high, term.zero);
{% endmacro %}

{# All digits end up from 0 to 2^16 - 1, but the highest, which is signed. #}
{% macro carry() -%}
for (var k = low; k < high; k++) {
        digits[k + 1] += digits[k] >> 16u;
        digits[k] &= 0xffff;
    }
{%- endmacro %}

{# Declares `window`: the leading six of the carried digits, rounded to odd. #}
{% macro leading_window(window_words) -%}
let fill = digits[high] >> 31u;
    var top = high;
    var lead = digits[high];
    while (top > low) & (lead == fill) {
        top--;
        lead = lead * 0x10000 + digits[top];
    }
    var sticky = 0;
    for (var k = low; k < top - 4; k++) {
        sticky |= digits[k];
    }
    var window = Window(array<u32, WINDOW_WORDS>(), 16 * (top - 4), flags);
    window.words[0] = u32(digits[top - 4] | (digits[top - 3] << 16u)) | u32(sticky != 0);
    window.words[1] = u32(digits[top - 2] | (digits[top - 1] << 16u));
    window.words[2] = u32(lead);
{% for k in range(3, window_words) %}
    window.words[{{ k }}] = u32(fill);
{% endfor %}
{%- endmacro %}
