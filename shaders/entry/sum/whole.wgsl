{# The only stage for short rows: a task sums a whole row, rounds it, and stores it. #}
{% extends "entry/sum/accumulate.wgsl" %}
{% import "entry/elements.wgsl" as elements %}
{% import "entry/sum/digits.wgsl" as digits %}

{% block target %}results: array<{{ elements.word(job.result) }}>{% endblock %}

{% block share %}
    let row = task;
    let first = 0u;
    let count = packets;
{% endblock %}

{% block window_done %}
    store_rounded(share.row, Window(array(sum{{ range(grid.window_words) | join(", sum") }}), base, flags));
{% endblock %}

{% block digits_done %}
    {{ digits.leading_window(grid.window_words) }}
    store_rounded(share.row, window);
{% endblock %}
