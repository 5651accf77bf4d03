{# The only stage for short rows: a task sums a whole row, rounds it, and stores it. #}
{% extends "entry/sum/accumulate.wgsl" %}
{% import "entry/elements.wgsl" as elements %}
{% import "entry/sum/digits.wgsl" as digits %}

{% block shares %}
{% from "entry/sum/rows.wgsl" import share_in_row with context %}
{{ share_in_row() }}
fn share_of(task: u32) -> Share { return share_in_row(task, 0u, packets_of_row()); }
{% endblock %}

{% block window_done %}
    store_rounded(share.row, Window(array(sum{{ range(grid.window_words) | join(", sum") }}), base, flags));
{% endblock %}

{% block digits_done %}
    {{ digits.leading_window(grid.window_words) }}
    store_rounded(share.row, window);
{% endblock %}
