{# The greatest or least of each row, or for masks any or all. One invocation takes a row.

   Either is the greatest key: an integer that sorts in the wanted direction, with NaN above all. #}
{% import "entry/elements.wgsl" as elements %}
{% set t = type.suffix %}
{% set B = bits_type(result) %}
{{ elements.parameters(parameters) }}
@group(0) @binding(1) var<storage, read> x0: array<{{ operand.element }}>;
@group(0) @binding(2) var<storage, read_write> results: array<{{ elements.word(result) }}>;

{{ elements.status(3) }}

{% if result.suffix == "mask" %}
{% if t == "mask" %}
fn key_of(x: bool) -> u32 { return u32({{ "!" if not greatest }}x); }
{% else %}
fn key_of(x: {{ bits_type(type) }}) -> u32 { return u32({{ t }}_class(x) {{ "!=" if greatest else "==" }} 0u); }
{% endif %}

fn value_of(key: u32) -> u32 { return key{{ " ^ 1u" if not greatest }}; }
{% else %}
fn key_of(x: {{ B }}) -> {{ B }} {
    return select({{ t }}_order({{ "x" if greatest else t ~ "_negative(x)" }}), {{ all_ones }}, {{ t }}_isnan(x));
}

fn value_of(key: {{ B }}) -> {{ B }} {
    let ordered = select(key ^ {{ all_ones }}, {{ t }}_negative(key), {{ t }}_signbit(key));
    return {{ t }}_canonical({{ "ordered" if greatest else t ~ "_negative(ordered)" }});
}
{% endif %}

fn greater_key(x: {{ B }}, y: {{ B }}) -> {{ B }} { return select(x, y, u{{ 32 * result.words }}_less(x, y)); }

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    if id.x >= params.invocations {
        return;
    }
    {{ elements.coordinates("at", "id.x", rank) }}
    let start = params.x0_offset + {{ elements.offset("at", rank, "x0_stride") }};
    var key = {{ B }}();
    for (var k = 0u; k < params.length; k += {{ lanes }}u) {
        let at = start + k * params.x0_step;
{% if lanes > 1 %}
{% for vector in range(operand.vectors) %}
        let x0_packet{{ vector }} = {{ operand.load(vector, "(at / %du)" % lanes) }};
{% endfor %}
{% else %}
        let x0_0 = {{ elements.load("x0", type, "at") }};
{% endif %}
{% for lane in range(lanes) %}
        key = greater_key(key, select({{ B }}(), key_of({{ operand.lane(lane) }}), k + {{ lane }}u < params.length));
{% endfor %}
    }
    let place = params.result_offset + id.x;
    let value = value_of(key);
    {{ elements.store("results", result, "place", "value") }}
}
