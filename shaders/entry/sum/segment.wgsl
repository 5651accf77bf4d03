{# The first stage for long rows: a task sums a segment of a row, and adds it to the row's `totals`.

   Integer additions commute, so the order of the tasks changes no bit. A total has room for 2^14
   segments; settle.wgsl must carry it before it takes more. #}
{% extends "entry/sum/accumulate.wgsl" %}

{% block shares %}
{% from "entry/sum/rows.wgsl" import share_in_row with context %}
{{ share_in_row() }}
// Neighbouring invocations read neighbouring memory: woven along a row, or else across rows.
fn share_of(task: u32) -> Share {
    let strands = task / params.weave;
    let first = strands / params.rows * params.weave * params.share + task % params.weave;
    let count = min((max(packets_of_row(), first) - first + params.weave - 1u) / params.weave, params.share);
    return share_in_row(strands % params.rows, first, count);
}
{% endblock %}

{% block window_done %}
    let first = (share.row + params.result_offset) * ROW_SLOTS;
    let digit = first + u32(base >> 4u);
{% for k in range(grid.window_words) %}
    atomicAdd(&totals[digit + {{ 2 * k }}u], i32(sum{{ k }} & 0xffffu));
    atomicAdd(&totals[digit + {{ 2 * k + 1 }}u], {{ ("i32(sum%d) >> 16u" if loop.last else "i32(sum%d >> 16u)") % k }});
{% endfor %}
    atomicOr(&totals[first + FLAGS_SLOT], i32(flags));
{% endblock %}

{% block digits_done %}
    let first = (share.row + params.result_offset) * ROW_SLOTS;
    for (var k = low; k <= high; k++) {
        atomicAdd(&totals[first + u32(k)], digits[k]);
    }
    atomicOr(&totals[first + FLAGS_SLOT], i32(flags));
{% endblock %}
