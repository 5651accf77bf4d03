{# What the stages of sums share: each task adds up its share of a row, exactly.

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
{{ elements.storage(bindings, operands | length + 1) }}

const LANES = {{ lanes }}u;
const TERM_DIGITS: i32 = {{ grid.term_digits }};
// In a window, a term starts below this bit, and at most this far below the anchor.
const REACH = {{ reach }}u;
const BELOW_ANCHOR = {{ below_anchor }};
const NO_ROW = 0xffffffffu;

// `count` packets from `first`, `params.weave` apart, of a row of `length` terms; and where that row
// starts in each operand. A row that starts within a packet counts from there, and skips some terms.
struct Share {
    row: u32,
    skipped: u32,
    length: u32,
    first: u32,
    count: u32,
    addends: bool,
{% for x in operands %}
    {{ x.name }}: u32,
{% endfor %}
}

{% block shares %}{% endblock %}

// False if a term is special or does not fit the window; the task must then start again.
fn sum_in_window(share: Share) -> bool {
{% for k in range(grid.window_words) %}
    var sum{{ k }} = 0u;
{% endfor %}
    var base = 0;
    var anchored = false;
    var missed = false;
    var flags = 0u;
{% block window_start %}{% endblock %}
{% call each_term(unrolled=true) %}
        let counts = present & !term.zero;
        base = select(base, max(term.position - BELOW_ANCHOR, 16 * MARGIN) & ~15, counts & !anchored);
        anchored |= counts;
        // A term that does not count is placed beyond every word.
        let offset = select(0xffffffe0u, u32(term.position - base), counts);
        missed |= (counts & (offset >= REACH){% block unless_settled %}{% endblock %}) | (present & (term.excess >= 0));
        flags |= select(0u, select(MET_PLUS, MET_MINUS, term.negative), present);
        let pieces = spread(term, offset & 31u);
        let flip = 0u - u32(term.negative);
        var carry = u32(term.negative);
{% for k in range(grid.window_words) %}
        {
            let word = flip{% for place in range((reach + 31) // 32) if 0 <= k - place <= grid.term_words %} ^ select(0u, pieces[{{ k - place }}], offset >> 5u == {{ place }}u){% endfor %};
            let before = sum{{ k }};
            let after = before + word + carry;
            carry = carry_out(before, word, after);
            sum{{ k }} = after;
        }
{% endfor %}
{% block term_in_window %}{% endblock %}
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
{% block digits_start %}{% endblock %}
{% call each_term(unrolled=false) %}
{{ digits.deposit(grid) -}}
{% block term_on_digits %}{% endblock %}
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
{% block main %}
{% block tasks %}
    let first = id.x;
    let end = params.tasks;
{% endblock %}
    var missed = 0u;
    var turn = 1u;
    for (var task = first; task < end; task += params.invocations) {
        missed |= select(turn, 0u, sum_in_window(share_of(task)));
        turn <<= 1u;
    }
    if missed != 0u {
        for (; missed != 0u; missed &= missed - 1u) {
            sum_on_digits(share_of(first + firstTrailingBit(missed) * params.invocations));
        }
    }
{% endblock %}
}
