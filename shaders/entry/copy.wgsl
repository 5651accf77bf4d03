{# Copies a strided selection to a strided place. Each side is a window of its buffer; elements that
   lie outside either one are left to another dispatch. #}
{% import "entry/elements.wgsl" as elements %}
{{ elements.parameters(parameters) }}
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<{{ elements.word(type) }}>;

{{ elements.status(3) }}

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    {{ elements.coordinates("at", "id.x", rank) }}
    let read_at = params.source_offset + {{ elements.offset("at", rank, "source_stride") }};
    let write_at = params.destination_offset + {{ elements.offset("at", rank, "destination_stride") }};
    if (id.x >= params.count) | (read_at >= params.source_size) | (write_at >= params.destination_size) {
        return;
    }
    let value = {{ elements.load("source", type, "read_at") }};
    {{ elements.store("destination", type, "write_at", "value") }}
}
