{# An invocation applies the job's program to one short row, and stores the value of the combined keys.
   The keys decide whether that is the maximum, the minimum, any, all or a sum. A lane beyond the end of
   the row counts as the least key. Where rows are pieces of a longer one, only the last has the remainder. #}
{% import "entry/elements.wgsl" as elements %}
{{ elements.parameters(parameters) }}
@group(0) @binding(1) var<storage, read> x0: array<{{ operand.element }}>;
@group(0) @binding(2) var<storage, read_write> results: array<{{ elements.word(job.result) }}>;

{{ elements.status(3) }}

const LANES = {{ each_lane | length }}u;

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    if id.x >= params.rows {
        return;
    }
    {{ elements.coordinates("at", "id.x", rank) }}
    let start = params.x0_offset + {{ elements.offset("at", rank, "x0_stride") }};
    let is_last = (params.first_piece + id.x + 1u) % params.pieces == 0u;
    let length = params.length - select(params.remainder, 0u, is_last);
    var key = LEAST_KEY;
    for (var k = 0u; k < params.length; k += LANES) {
        let at = start + k * params.x0_step;
{% if operand.in_packets %}
{% for vector in range(operand.vectors) %}
        let x0_packet{{ vector }} = {{ operand.load(vector, "(at / LANES)") }};
{% endfor %}
{% else %}
        let x0_0 = {{ elements.load("x0", operand.type, "at") }};
{% endif %}
{% for body in each_lane %}
        {
            {{ body.lines | join("\n            ") }}
            let present = k + {{ loop.index0 }}u < length;
            key = combined(key, select(LEAST_KEY, key_of({{ body.results[0][0] }}), present));
        }
{% endfor %}
    }
    let place = params.result_offset + id.x;
    let value = value_of(key);
    {{ elements.store("results", job.result, "place", "value") }}
}
