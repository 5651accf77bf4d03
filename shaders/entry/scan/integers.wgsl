{# Running sums of integers, in place, along the middle one of three axes. An invocation takes a piece of
   one column. The first dispatch writes each piece's sum to `totals`. Once those are running sums too, the
   second starts each piece from the one before. The column `params.flags` is ORed, not added. #}
{% import "entry/elements.wgsl" as elements %}

{{ elements.parameters(parameters) }}
@group(0) @binding(1) var<storage, read_write> numbers: array<u32>;
@group(0) @binding(2) var<storage, read_write> totals: array<u32>;
{{ elements.status(3) }}

const PIECE = {{ piece }}u;

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    if id.x >= params.invocations {
        return;
    }
    let column = id.x % params.inner;
    let piece = id.x / params.inner % params.pieces;
    let outer = id.x / params.inner / params.pieces;
    var place = params.offset + (outer * params.length + piece * PIECE) * params.inner + column;
    var sum = {{ bits_type(element) }}();
{% if not first %}
    let before = select(0u, id.x - params.inner, piece != 0u);
    sum = select(sum, {{ elements.load("totals", element, "before") }}, piece != 0u);
{% endif %}
    for (var k = min(params.length - piece * PIECE, PIECE); k != 0u; k--) {
        let number = {{ elements.load("numbers", element, "place") }};
        sum = select(u{{ element.width }}_add(sum, number), sum | number, column == params.flags);
{% if not first %}
        // Most columns of digits are all zeros, and need no store.
        if !u{{ element.width }}_is_zero(sum ^ number) {
            {{ elements.store("numbers", element, "place", "sum") | indent(8) }}
        }
{% endif %}
        place += params.inner;
    }
{% if first %}
    {{ elements.store("totals", element, "id.x", "sum") }}
{% endif %}
}
