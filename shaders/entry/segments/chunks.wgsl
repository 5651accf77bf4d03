{# Each chunk has two tasks, for the segments at its two ends. Each adds its part of a long one to `totals`. #}
{% extends "entry/sum/segment.wgsl" %}

{% block shares %}
{% import "entry/segments/runs.wgsl" as runs with context %}
{{ runs.declarations() }}
{{ runs.share_of_run() }}
fn share_of(task: u32) -> Share {
    let chunks = params.tasks / 2u;
    let at_end = task >= chunks;
    let chunk = task - select(0u, chunks, at_end);
    let first = chunk * CHUNK;
    let last = last_of_chunk(chunk);
    let term = select(first, last, at_end);
    let run = run_at(term);
    let wanted = is_long_at(run, term) & (!at_end | (run.begin > first));
    return share_of_run(run, wanted, totals_of(run), max(run.begin, first), min(run.end, last + 1u));
}
{% endblock %}

{% block window_done %}
    if share.row != NO_ROW {
{{ super() | indent(4, first=true) -}}
{{ "    }" }}
{% endblock %}
