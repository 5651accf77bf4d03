{# Every prefix of contiguous rows, exactly, rounded once. Rows are cut into pieces of PIECE terms.

   Row k of `totals` holds the digits and flags of all terms up to the end of the k-th whole piece, after
   a first row for the tiles before. A task starts from there, and rounds after each term.

   In the first dispatch a task has a whole piece and a window, and notes in `misses` if that fails. In
   the second, a task does PART terms of such a piece on digits. It rounds no more than those, so that its
   loops stay within Mesa's 65,535 iterations. #}
{% extends "entry/sum/accumulate.wgsl" %}
{% import "entry/elements.wgsl" as elements %}
{% import "entry/sum/digits.wgsl" as digits %}

{# Fills `digits`, each from 0 to 2^16 - 1, and `flags`. Above `top`, all are 0 or all are ones, as `fill` is. #}
{% macro load_prefix() %}
    let piece = share.row % params.pieces;
    let has_prefix = (piece != 0u) | (params.continues != 0u);
    let before = (share.row / params.pieces * (params.length / PIECE) + piece) * ROW_SLOTS;
    flags = select(0u, u32(totals[before + FLAGS_SLOT]), has_prefix);
    var fill = 0;
    var lowest = DIGITS;
    var above_zeros = 0;
    var above_ones = 0;
    for (var k = MARGIN; k < select(0, DIGITS, has_prefix); k++) {
        let total = totals[before + u32(k)] + fill;
        let digit = total & 0xffff;
        digits[k] = digit;
        fill = total >> 16u;
        lowest = select(min(lowest, k), lowest, digit == 0);
        above_zeros = select(k, above_zeros, digit == 0);
        above_ones = select(k, above_ones, digit == 0xffff);
    }
    let top = select(max(above_ones, lowest), above_zeros, fill == 0);
{% endmacro %}

{% block shares %}
const PIECE = {{ piece }}u;
const PART = {{ part }}u;

// The terms of a piece from `begin` up to `end`, or as many as it has. `row` counts the pieces of all rows.
// `begin` is 0 unless there is one lane.
fn share_of(task: u32, begin: u32, end: u32) -> Share {
    let first = task % params.pieces * PIECE;
    let start = params.x0_offset + task / params.pieces * params.length + first;
    let skipped = start % LANES;
    let length = min(params.length - first, end) + skipped;
    let count = (max(length, begin) - begin + (LANES - 1u)) / LANES;
    return Share(task, skipped, length, begin, count, false, start - skipped);
}
{% endblock %}

{% block window_start %}
    var digits: array<i32, DIGITS>;
{{ load_prefix() }}
    // The window has two digits to spare above the prefix. What lies below it becomes a sticky bit.
    anchored = lowest < DIGITS;
    let least = max(top + 3 - 2 * WINDOW_WORDS, MARGIN);
    base = 16 * least;
{% for k in range(grid.window_words) %}
    sum{{ k }} = u32(digits[least + {{ 2 * k }}]) | (u32(digits[least + {{ 2 * k + 1 }}]) << 16u);
{% endfor %}
    let sticky = lowest < least;
    sum0 |= u32(sticky);
    // After an infinity or a NaN, no finite term matters.
    let settled = (flags & (MET_NAN | MET_PLUS_INFINITY | MET_MINUS_INFINITY)) != 0u;
{% endblock %}

{% block unless_settled %} & !settled{% endblock %}

{% block term_in_window %}
        // The sticky bit must stay below every term, and below the place where the sum rounds.
        let sign_word = u32(i32(sum{{ grid.window_words - 1 }}) >> 31u);
        let is_small = ({% for k in range(job.result.words, grid.window_words) %}(sum{{ k }} ^ sign_word){{ " | " if not loop.last }}{% endfor %}) == 0u;
        missed |= sticky & !settled & (is_small | (offset == 0u));
        if present {
            let window = Window(array(sum{{ range(grid.window_words) | join(", sum") }}), base, flags);
            store_rounded(share.x0 - params.x0_offset + element, window);
        }
{% endblock %}

{% block digits_start %}
{{ load_prefix() }}
    low = lowest;
    high = select(0, top + 1, lowest < DIGITS);
    for (var k = high; k < select(0, DIGITS, fill != 0); k++) {
        digits[k] = select(0, fill, k == high);
    }
    // The piece's earlier terms have a loop of their own, so that neighbouring tasks round in step.
    let earlier = share_of(share.row, 0u, share.first);
    {
        let share = earlier;
{% from "entry/sum/each_term.wgsl" import each_term with context %}
{% call each_term(unrolled=false) %}
{{ digits.deposit(grid) }}
{%- endcall %}
    }
{% endblock %}

{% block term_on_digits %}
        high = max(high, MARGIN);
        low = min(low, high);
        {{ digits.carry() | indent(4) }}
        {{ digits.leading_window(grid.window_words) | indent(4) }}
        store_rounded(share.x0 - params.x0_offset + element, window);
{% endblock %}

{% block main %}
{% if on_digits %}
    let task = id.x / params.parts;
    let begin = id.x % params.parts * PART;
    if misses[task] != 0u {
        sum_on_digits(share_of(task, begin, begin + PART));
    }
{% else %}
    misses[id.x] = u32(!sum_in_window(share_of(id.x, 0u, PIECE)));
{% endif %}
{% endblock %}
