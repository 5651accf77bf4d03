{# Rounds the totals of the long segments. The first invocation takes one that began before the tile, and
   each other one the segment that starts in its chunk. The next tile rounds an unfinished one again. #}
{% extends "entry/sum/settle.wgsl" %}
{% import "entry/elements.wgsl" as elements %}

{% block others %}
{% import "entry/segments/runs.wgsl" as runs with context %}
@group(0) @binding(3) var<storage, read> offsets: array<u32>;
{{ elements.status(4) }}

{{ runs.declarations() }}
{% endblock %}

{% block which %}
    let term = select(last_of_chunk(id.x - 1u), 0u, id.x == 0u);
    let run = run_at(term);
    if !is_long_at(run, term) | (totals_of(run) != BEGUN + id.x) {
        return;
    }
    let row = run.row;
    let first = totals_of(run) * ROW_SLOTS;
    let carried = select(GOING_ON * ROW_SLOTS, first, run.ends);
{% endblock %}
