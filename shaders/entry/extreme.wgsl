{# The greatest or least of each row, or for masks any or all. One invocation takes a row. #}
{% import "entry/elements.wgsl" as elements %}
{% set t = type.suffix %}
{{ elements.parameters(parameters) }}
@group(0) @binding(1) var<storage, read> x0: array<u32>;
@group(0) @binding(2) var<storage, read_write> results: array<{{ elements.word(type) }}>;

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.invocations {
        return;
    }
    {{ elements.coordinates("at", "id.x", rank) }}
    let start = params.x0_offset + {{ elements.offset("at", rank, "x0_stride") }};
    var value = {{ bits_type(type) }}();
    for (var k = 0u; k < params.length; k++) {
        let at = start + k * params.x0_step;
        let x = {{ elements.load("x0", type, "at") }};
{% if t == "mask" %}
        value = select({{ "max" if greatest else "min" }}(value, min(x, 1u)), min(x, 1u), k == 0u);
{% else %}
        let better = u{{ 32 * type.words }}_less({{ t }}_order({{ "value" if greatest else "x" }}), {{ t }}_order({{ "x" if greatest else "value" }}));
        value = select(value, {{ t }}_canonical(x), (k == 0u) | {{ t }}_isnan(x) | (better & !{{ t }}_isnan(value)));
{% endif %}
    }
    let place = params.result_offset + id.x;
    {{ elements.store("results", type, "place", "value") }}
}
