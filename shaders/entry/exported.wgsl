{# A complete compute shader around exported functions: simple to bind, one element for each invocation. #}
{% import "entry/elements.wgsl" as elements %}
{{ elements.parameters(["zero", "count"]) }}
{% for entry in entries %}
{% for array in entry.arrays %}
@group(0) @binding({{ array.binding }}) var<storage, {{ "read_write" if array.writable else "read" }}> {{ array.name }}: array<{{ elements.word(array.type) if array.writable else "u32" }}>;
{% endfor %}

@compute @workgroup_size(64)
fn {{ entry.name }}(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.count {
        return;
    }
    {{ prefix }}_runtime_zero = params.zero & id.x;
{% for array in entry.arrays if not array.writable %}
    let x{{ loop.index0 }} = {{ elements.load(array.name, array.type, "id.x") }}{{ " != 0u" if array.type.name == "mask" }};
{% endfor %}
    let result = {{ entry.call }};
{% for array in entry.arrays if array.writable %}
    {
        let value = {{ "u32" if array.type.name == "mask" }}({{ entry.results[loop.index0] }});
        {{ elements.store(array.name, array.type, "id.x", "value") | indent(4) }}
    }
{% endfor %}
}
{% endfor %}
