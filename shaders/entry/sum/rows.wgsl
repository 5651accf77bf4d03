{# The shares of rows that all have one length, and lie at any strides. #}
{% import "entry/elements.wgsl" as elements %}

{% macro share_in_row() %}
fn share_in_row(row: u32, first: u32, count: u32) -> Share {
    {{ elements.coordinates("at", "row", rank) }}
    let addends = (first == 0u) & (params.addends != 0u);
    return Share(
        row,
        0u,
        params.length,
        first,
        count,
        addends,
{% for x in operands %}
        params.{{ x.name }}_offset + {{ elements.offset("at", rank, x.name ~ "_stride") }},
{% endfor %}
    );
}

fn packets_of_row() -> u32 { return (params.length + (LANES - 1u)) / LANES; }
{% endmacro %}
