{# The second stage for long rows: an invocation carries a row of `totals`, and rounds it.

   The totals keep their values, so more segments can be added to them afterwards. #}
{% import "entry/elements.wgsl" as elements %}
{% import "entry/sum/digits.wgsl" as digits %}
{{ elements.parameters(parameters) }}
@group(0) @binding(1) var<storage, read_write> totals: array<i32>;
@group(0) @binding(2) var<storage, read_write> results: array<{{ elements.word(job.result) }}>;

{% block others %}
{{ elements.status(3) }}
{% endblock %}

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    if id.x >= params.rows {
        return;
    }
{% block which %}
    let row = id.x;
    let first = row * ROW_SLOTS;
    let carried = first;
{% endblock %}
    let flags = u32(totals[first + FLAGS_SLOT]);
    var digits: array<i32, DIGITS>;
    let low = MARGIN;
    let high = DIGITS - 1;
    for (var k = low; k <= high; k++) {
        digits[k] = totals[first + u32(k)];
    }
    {{ digits.carry() }}
    for (var k = low; k <= high; k++) {
        totals[carried + u32(k)] = digits[k];
    }
    totals[carried + FLAGS_SLOT] = i32(flags);
    {{ digits.leading_window(grid.window_words) }}
    store_rounded(row, window);
}
