{# Exact sums, in u32 alone. A term is an integer of `bits` bits at a position on one fixed grid.

   An invocation first adds its terms in a window of `size` words, held in registers and anchored
   near its first non-zero term. If one does not fit, it starts again on `digits`, which spans the
   whole grid in signed 16-bit digits. Either way nothing is lost.

   stage "whole":   an invocation sums a row and rounds it.
   stage "segment": an invocation sums part of a row and adds it to `totals`.
   stage "settle":  an invocation carries a row of `totals`, so that more can be added, and rounds it. #}
{% import "entry/elements.wgsl" as elements %}
{% set t = result.suffix %}
{% set words = range(size) | list %}
{{ elements.parameters(parameters) }}
{% for binding in bindings %}
@group(0) @binding({{ loop.index }}) var<storage, {{ "read_write" if binding.writable else "read" }}> {{ binding.name }}: array<{{ binding.element or elements.word(result) }}>;
{% endfor %}

{{ elements.status(bindings | length + 1) }}

{% for name, flag in flags.items() %}
const {{ name }} = {{ flag }}u;
{% endfor %}

// A two's complement integer, low word first, whose last bit stands at `base`.
struct Window {
    words: array<u32, {{ size }}>,
    base: i32,
    flags: u32,
}

{% if stage != "segment" %}
fn finish(row: u32, window: Window) {
    let negative = i32(window.words[{{ size - 1 }}]) < 0;
    let flip = 0u - u32(negative);
    var carry = negative;
    // The highest non-zero word, the two below it, and whether any lower one is not zero.
    var head = vec4(0u);
    var top = 0;
    var recent = vec3(0u);
{% for k in words %}
    let word{{ k }} = (window.words[{{ k }}] ^ flip) + u32(carry);
    carry &= word{{ k }} == 0u;
    head = select(head, vec4(recent, word{{ k }}), word{{ k }} != 0u);
    top = select(top, {{ k }}, word{{ k }} != 0u);
    recent = vec3(recent.x | recent.y, recent.z, word{{ k }});
{% endfor %}
    let zeros = u32_leading_zeros(head.w | 1u);
    let leading = u128_shift_left(vec4(0u, head.yzw), zeros);
    let significand = u64_shift_right_sticky(u128_high_sticky(leading), 1u) | vec2(min(head.x, 1u), 0u);
    let exponent = window.base + 32 * top + 31 - i32(zeros) + ({{ unit + result.bias }});

    let signs = window.flags & (PLUS | MINUS);
    let zero_negative = {{ "(signs & MINUS) != 0u" if rounding.name == "DOWN" else "signs == MINUS" }};
    let unrounded = {{ t }}_normalised({{ "u64_high_sticky" if result.words == 1 }}(significand), exponent);
    let rounded = {{ t }}_round(select(negative, zero_negative, head.w == 0u), unrounded, {{ rounding.name }});
    let infinities = window.flags & (PLUS_INFINITY | MINUS_INFINITY);
    let invalid = NAN | select(0u, LOW_SPECIAL, infinities == 0u);
    let nan = ((window.flags & invalid) != 0u) | (infinities == (PLUS_INFINITY | MINUS_INFINITY));
    let value = {{ t }}_or_special(rounded, nan, infinities != 0u, infinities == MINUS_INFINITY);
    let place = params.result_offset + row;
    {{ elements.store("results", result, "place", "value") }}
}

{% endif %}
{# Carries digits[low] to digits[high]. All end up from 0 to 2^16 - 1, but the last, which is signed. #}
{% macro carry_digits() %}
    for (var k = low; k < high; k++) {
        digits[k + 1] += digits[k] >> 16u;
        digits[k] &= 0xffff;
    }
{%- endmacro %}
{# Declares `window`: the leading six of the carried digits, rounded to odd. #}
{% macro window_of_digits() %}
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
    var window = Window(array<u32, {{ size }}>(), 16 * (top - 4), flags);
    window.words[0] = u32(digits[top - 4] | (digits[top - 3] << 16u)) | u32(sticky != 0);
    window.words[1] = u32(digits[top - 2] | (digits[top - 1] << 16u));
    window.words[2] = u32(lead);
{% for k in words[3:] %}
    window.words[{{ k }}] = u32(fill);
{% endfor %}
{%- endmacro %}
{% if stage == "settle" %}
@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    if id.x >= params.rows {
        return;
    }
    let first = id.x * {{ digits + 1 }}u;
    let flags = u32(totals[first + {{ digits }}u]);
    var digits: array<i32, {{ digits }}>;
    let low = {{ margin }};
    let high = {{ digits - 1 }};
    for (var k = low; k <= high; k++) {
        digits[k] = totals[first + u32(k)];
    }
{{ carry_digits() }}
    for (var k = low; k <= high; k++) {
        totals[first + u32(k)] = digits[k];
    }
{{ window_of_digits() }}
    finish(id.x, window);
}
{% else %}
// One operand of a term, with its significand widened to that of {{ working }}.
struct Factor {
    significand: {{ bits_type(working) }},
    position: i32,
    zero: bool,
    negative: bool,
    // Below 0 if finite, 0 if infinite, above 0 for NaN.
    excess: i32,
}

{% for f in operand_formats %}
{% set s = f.suffix %}
fn factor_{{ s }}(x: {{ bits_type(f) }}) -> Factor {
    let significand = {{ "u64_from_word" if f.words < working.words }}({{ s }}_significand(x));
    return Factor(
        u{{ 32 * working.words }}_shift_left(significand, {{ working.precision - f.precision + pad }}u),
        i32({{ s }}_exponent(x)) + {{ working.bias - f.bias - 1 }},
        {{ s }}_class(x) == 0u,
        {{ s }}_signbit(x),
        i32({{ s }}_class(x) - {{ s }}_infinity),
    );
}

{% endfor %}
struct Term {
    magnitude: array<u32, {{ term_words }}>,
    position: i32,
    zero: bool,
    negative: bool,
    excess: i32,
}

{% if products %}
fn product(x: Factor, y: Factor) -> Term {
    let magnitude = u{{ 32 * term_words }}_product(x.significand, y.significand);
    let zero = x.zero | y.zero;
{% else %}
fn single(x: Factor) -> Term {
    let magnitude = x.significand;
{% endif %}
    return Term(
        array({% for k in range(term_words) %}magnitude{{ "[%d]" % k if term_words > 1 }}, {% endfor %}),
{% if products %}
        x.position + y.position + {{ origin }},
        zero,
        x.negative != y.negative,
        max(x.excess, y.excess),
{% else %}
        x.position + {{ origin }},
        x.zero,
        x.negative,
        x.excess,
{% endif %}
    );
}

{% if products %}
fn single(x: Factor) -> Term { return product(x, factor_{{ working.suffix }}({{ one }})); }

{% endif %}
// A term's magnitude, shifted left by 0 to 31.
fn spread(term: Term, shift: u32) -> array<u32, {{ term_words + 1 }}> {
    return array(
        term.magnitude[0] << shift,
{% for k in range(1, term_words) %}
        (term.magnitude[{{ k }}] << shift) | bits_above(term.magnitude[{{ k - 1 }}], shift),
{% endfor %}
        bits_above(term.magnitude[{{ term_words - 1 }}], shift),
    );
}

// The invocation's share of its row: `count` packets from `first`, `params.weave` apart.
struct Share {
    row: u32,
    first: u32,
    count: u32,
    addends: bool,
{% for operand in operands %}
    {{ operand.name }}: u32,
{% endfor %}
}

{# Runs the caller's statements on every `term`. `unrolled` decides how a packet's lanes are taken. #}
{% macro each_term(unrolled) %}
    for (var n = 0u; {{ "(n < share.count) & !missed" if unrolled else "n < share.count" }}; n++) {
        let at = share.first + n * params.weave;
{% for operand in varying %}
{% if operand.in_packets %}
        let {{ operand.name }}_at = share.{{ operand.name }} / {{ lanes }}u + at;
{% for k in range(operand.vectors) %}
        let {{ operand.name }}_packet{{ k }} = {{ operand.load(k, operand.name ~ "_at") }};
{% endfor %}
{% else %}
{% for lane in range(lanes) %}
{% set index = "%s_at%d" % (operand.name, lane) %}
        let {{ index }} = share.{{ operand.name }} + min(at * {{ lanes }}u + {{ lane }}u, params.length - 1u) * params.{{ operand.name }}_step;
        let {{ operand.name }}_{{ lane }} = {{ elements.load(operand.name, operand.type, index) }};
{% endfor %}
{% endif %}
{% endfor %}
{% for lane in (range(lanes) if unrolled or lanes == 1 else [none]) %}
        {{ "for (var lane = 0u; lane < min(%du, params.length - at * %du); lane++) " % (lanes, lanes) if lane is none }}{
{% for operand in varying %}
            let factor{{ loop.index0 }} = factor_{{ operand.type.suffix }}({{ operand.any_lane("lane") if lane is none else operand.lane(lane) }});
{% endfor %}
            let present = {{ "at * %du + %du < params.length" % (lanes, lane) if lane else "true" }};
{% for term in terms %}
            {
                let term = {{ "product" if term | length == 2 else "single" }}(factor{{ term | join(", factor") }});
                let low_product = {{ "true" if products and not loop.first else "false" }};
{{ caller() | indent(8, first=true) }}
            }
{% endfor %}
        }
{% endfor %}
    }
{% for operand in addends %}
    {
        let present = share.addends;
        let low_product = false;
        let term = single(factor_{{ operand.type.suffix }}({{ elements.load(operand.name, operand.type, "share." ~ operand.name) }}));
{{ caller() }}
    }
{% endfor %}
{%- endmacro %}
fn sum_on_digits(share: Share) {
    var digits: array<i32, {{ digits }}>;
    var low = {{ digits }};
    var high = 0;
    var flags = 0u;
{% call each_term(false) %}
        let special = select(select(PLUS_INFINITY, MINUS_INFINITY, term.negative), NAN, term.zero | (term.excess > 0));
        flags |= select(0u, select(PLUS, MINUS, term.negative) | select(0u, select(special, LOW_SPECIAL, low_product), term.excess >= 0), present);
        let pieces = spread(term, u32(term.position) & 15u);
        let first = term.position >> 4u;
        let sign = select(0, select(1, -1, term.negative), present);
{% for k in range(term_digits) %}
        digits[first + {{ k }}] += sign * i32({{ "pieces[%d] >> 16u" % (k // 2) if k % 2 else "pieces[%d] & 0xffffu" % (k // 2) }});
{% endfor %}
        low = select(min(low, first), low, term.zero);
        high = select(max(high, first + {{ term_digits }}), high, term.zero);
{%- endcall %}

    high = max(high, {{ margin }});
    low = min(low, high);
{{ carry_digits() }}
{% if stage == "whole" %}
{{ window_of_digits() }}
    finish(share.row, window);
{% else %}
    let first = share.row * {{ digits + 1 }}u;
    for (var k = low; k <= high; k++) {
        atomicAdd(&totals[first + u32(k)], digits[k]);
    }
    atomicOr(&totals[first + {{ digits }}u], i32(flags));
{% endif %}
}

// False if a term is special or does not fit the window; nothing is written then.
fn sum_in_window(share: Share) -> bool {
{% for k in words %}
    var sum{{ k }} = 0u;
{% endfor %}
    var base = 0;
    var anchored = false;
    var missed = false;
    var flags = 0u;
{% call each_term(true) %}
        let counts = present & !term.zero;
        base = select(base, max(term.position - {{ depth }}, {{ 16 * margin }}) & ~15, counts & !anchored);
        anchored |= counts;
        // A term that does not count is placed beyond every word.
        let offset = select(0xffffffe0u, u32(term.position - base), counts);
        missed |= (counts & (offset >= {{ 32 * places }}u)) | (present & (term.excess >= 0));
        flags |= select(0u, select(PLUS, MINUS, term.negative), present);
        let pieces = spread(term, offset & 31u);
        let flip = 0u - u32(term.negative);
        var carry = u32(term.negative);
{% for k in words %}
        let word{{ k }} = flip{% for place in range(places) if 0 <= k - place <= term_words %} ^ select(0u, pieces[{{ k - place }}], offset >> 5u == {{ place }}u){% endfor %};
        let next{{ k }} = sum{{ k }} + word{{ k }} + carry;
        carry = carry_out(sum{{ k }}, word{{ k }}, next{{ k }});
        sum{{ k }} = next{{ k }};
{% endfor %}
{%- endcall %}

    if missed {
        return false;
    }
{% if stage == "whole" %}
    finish(share.row, Window(array(sum{{ words | join(", sum") }}), base, flags));
{% else %}
    let first = share.row * {{ digits + 1 }}u;
    let digit = first + u32(base >> 4u);
{% for k in words %}
    atomicAdd(&totals[digit + {{ 2 * k }}u], i32(sum{{ k }} & 0xffffu));
    atomicAdd(&totals[digit + {{ 2 * k + 1 }}u], {{ "i32(sum%d) >> 16u" % k if loop.last else "i32(sum%d >> 16u)" % k }});
{% endfor %}
    atomicOr(&totals[first + {{ digits }}u], i32(flags));
{% endif %}
    return true;
}

fn share_of(task: u32) -> Share {
    let packets = (params.length + {{ lanes - 1 }}u) / {{ lanes }}u;
{% if stage == "whole" %}
    let row = task;
    let first = 0u;
    let count = packets;
{% else %}
    // Neighbouring invocations read neighbouring memory: woven along a row, or else across rows.
    let strands = task / params.weave;
    let row = strands % params.rows;
    let first = strands / params.rows * params.weave * params.share + task % params.weave;
    let count = min((max(packets, first) - first + params.weave - 1u) / params.weave, params.share);
{% endif %}
    {{ elements.coordinates("at", "row", rank) }}
    let addends = (first == 0u) & (params.addends != 0u);
    return Share(
        row,
        first,
        count,
        addends,
{% for operand in operands %}
        params.{{ operand.name }}_offset + {{ elements.offset("at", rank, operand.name ~ "_stride") }},
{% endfor %}
    );
}

// Short rows come several to an invocation: some drivers pay for the second loop's body once even
// if it is never entered.
@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    if id.x >= params.invocations {
        return;
    }
    var missed = 0u;
    var turn = 1u;
    for (var task = id.x; task < params.tasks; task += params.invocations) {
        missed |= select(turn, 0u, sum_in_window(share_of(task)));
        turn <<= 1u;
    }
    if missed != 0u {
        for (; missed != 0u; missed &= missed - 1u) {
            sum_on_digits(share_of(id.x + firstTrailingBit(missed) * params.invocations));
        }
    }
}
{% endif %}
