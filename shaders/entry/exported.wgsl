{# A complete compute shader around exported functions, which is simple to bind. Each invocation loads
   one element of each input, calls the function, and stores its results. Elements narrower than a
   word share it with their neighbours, so they are stored by atomics. #}
struct Params {
    zero: u32,
    count: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
{% for entry in entries %}

{% for name, binding, element in entry.inputs %}
@group(0) @binding({{ binding }}) var<storage, read> {{ name }}: array<{{ "vec2<u32>" if element.words == 2 else "u32" }}>;
{% endfor %}
{% for name, binding, element in entry.outputs %}
@group(0) @binding({{ binding }}) var<storage, read_write> {{ name }}: array<{{ {8: "vec2<u32>", 4: "u32"}.get(element.itemsize, "atomic<u32>") }}>;
{% endfor %}

@compute @workgroup_size(64)
fn {{ entry.name }}(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.count {
        return;
    }
    {{ prefix }}_runtime_zero = params.zero & id.x;
{% for name, _, element in entry.inputs %}
{% if element.itemsize == 1 %}
    let x{{ loop.index0 }} = (({{ name }}[id.x / 4u] >> (id.x % 4u * 8u)) & 0xffu) != 0u;
{% elif element.itemsize == 2 %}
    let x{{ loop.index0 }} = ({{ name }}[id.x / 2u] >> (id.x % 2u * 16u)) & 0xffffu;
{% else %}
    let x{{ loop.index0 }} = {{ name }}[id.x];
{% endif %}
{% endfor %}
    let result = {{ entry.call }};
{% for name, _, element in entry.outputs %}
{% set value = entry.results[loop.index0] %}
{% if element.itemsize == 1 %}
    atomicAnd(&{{ name }}[id.x / 4u], ~(0xffu << (id.x % 4u * 8u)));
    atomicOr(&{{ name }}[id.x / 4u], u32({{ value }}) << (id.x % 4u * 8u));
{% elif element.itemsize == 2 %}
    atomicAnd(&{{ name }}[id.x / 2u], ~(0xffffu << (id.x % 2u * 16u)));
    atomicOr(&{{ name }}[id.x / 2u], {{ value }} << (id.x % 2u * 16u));
{% else %}
    {{ name }}[id.x] = {{ value }};
{% endif %}
{% endfor %}
}
{% endfor %}
