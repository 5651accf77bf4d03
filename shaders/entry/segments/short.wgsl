{# A task sums a short segment, rounds it, and stores it. #}
{% extends "entry/sum/whole.wgsl" %}

{% block shares %}
{% import "entry/segments/runs.wgsl" as runs with context %}
{{ runs.declarations() }}
{{ runs.share_of_run() }}
fn share_of(task: u32) -> Share {
    let run = run_of(task);
    return share_of_run(run, is_short(run), task, run.begin, run.end);
}
{% endblock %}

{% block tasks %}
    // In a part of a row, only the segments that start there. Otherwise nothing is searched.
    let first = id.x + offsets_below(params.first, 0u, params.searched);
    let end = params.tasks - params.searched + offsets_below(params.first + params.length + 1u, 0u, params.searched);
{% endblock %}

{% block window_done %}
    if share.row != NO_ROW {
{{ super() | indent(4, first=true) -}}
{{ "    }" }}
{% endblock %}
