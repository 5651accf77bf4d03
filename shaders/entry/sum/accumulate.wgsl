{# What the stages whole.wgsl and segment.wgsl share: each task adds up its share of a row, exactly.

   It first tries a window, held in registers and anchored near its first non-zero term. If a term is
   special or does not fit, it starts again on digits. A share has at most 2^12 elements, so that
   neither form overflows. The stage fills in the blocks: which share, and where the sum goes. #}
{% import "entry/elements.wgsl" as elements %}
{% import "entry/sum/digits.wgsl" as digits %}
{% from "entry/sum/each_term.wgsl" import each_term with context %}
{{ elements.parameters(parameters) }}
{% for x in operands %}
@group(0) @binding({{ loop.index }}) var<storage, read> {{ x.name }}: array<{{ x.element }}>;
{% endfor %}
@group(0) @binding({{ operands | length + 1 }}) var<storage, read_write> {% block target %}{% endblock %};

{{ elements.status(operands | length + 2) }}

const LANES = {{ lanes }}u;
const TERM_DIGITS: i32 = {{ grid.term_digits }};
// Terms may start in this many of a window's words, and this far below its anchor.
const PLACES = {{ grid.places }}u;
const BELOW_ANCHOR = 32 * (i32(PLACES) - 1);

// `count` packets from `first`, `params.weave` apart, and where the row starts in each operand.
struct Share {
    row: u32,
    first: u32,
    count: u32,
    addends: bool,
{% for x in operands %}
    {{ x.name }}: u32,
{% endfor %}
}

fn share_of(task: u32) -> Share {
    let packets = (params.length + (LANES - 1u)) / LANES;
{% block share %}{% endblock %}
    {{ elements.coordinates("at", "row", rank) }}
    let addends = (first == 0u) & (params.addends != 0u);
    return Share(
        row,
        first,
        count,
        addends,
{% for x in operands %}
        params.{{ x.name }}_offset + {{ elements.offset("at", rank, x.name ~ "_stride") }},
{% endfor %}
    );
}

// False if a term is special or does not fit the window; nothing is written then.
fn sum_in_window(share: Share) -> bool {
{% for k in range(grid.window_words) %}
    var sum{{ k }} = 0u;
{% endfor %}
    var base = 0;
    var anchored = false;
    var missed = false;
    var flags = 0u;
{% call each_term(unrolled=true) %}
        let counts = present & !term.zero;
        base = select(base, max(term.position - BELOW_ANCHOR, 16 * MARGIN) & ~15, counts & !anchored);
        anchored |= counts;
        // A term that does not count is placed beyond every word.
        let offset = select(0xffffffe0u, u32(term.position - base), counts);
        missed |= (counts & (offset >= 32u * PLACES)) | (present & (term.excess >= 0));
        flags |= select(0u, select(MET_PLUS, MET_MINUS, term.negative), present);
        let pieces = spread(term, offset & 31u);
        let flip = 0u - u32(term.negative);
        var carry = u32(term.negative);
{% for k in range(grid.window_words) %}
        {
            let word = flip{% for place in range(grid.places) if 0 <= k - place <= grid.term_words %} ^ select(0u, pieces[{{ k - place }}], offset >> 5u == {{ place }}u){% endfor %};
            let before = sum{{ k }};
            let after = before + word + carry;
            carry = carry_out(before, word, after);
            sum{{ k }} = after;
        }
{% endfor %}
{%- endcall %}

    if missed {
        return false;
    }
{% block window_done %}{% endblock %}
    return true;
}

fn sum_on_digits(share: Share) {
    var digits: array<i32, DIGITS>;
    var low = DIGITS;
    var high = 0;
    var flags = 0u;
{% call each_term(unrolled=false) %}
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
{%- endcall %}

    high = max(high, MARGIN);
    low = min(low, high);
    {{ digits.carry() }}
{% block digits_done %}{% endblock %}
}

// An invocation takes up to 32 tasks, so that short rows share the cost of the second loop: some
// drivers pay for its body once even if it is never entered.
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
