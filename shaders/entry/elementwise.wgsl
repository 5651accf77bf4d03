{# A kernel's entry point. An invocation owns a packet: LANES elements that fill whole words.

   It loads the packet, computes each output's words, and stores them. All loads come before all
   stores, so an output may be an input. Lanes past the end of the array compute on any bits; a dense
   output keeps them in its padding, and a strided one drops them.

   `fast` computes all lanes in straight-line code. `careful` is exact for every input; it runs where
   the fast code set `risk`, or everywhere if there is no fast code. It takes a few lanes at a time
   in a loop, which drivers neither compile once for each lane nor pay for in full when it is not taken. #}
{% import "entry/elements.wgsl" as elements %}
{% import "entry/runs.wgsl" as runs %}
const LANES = {{ lanes }}u;

{{ elements.parameters(parameters) }}
{{ elements.storage(bindings) }}
{% for table in inputs if table.access == "table" %}

fn read_{{ table.name }}(index: u32) -> {{ bits_type(table.type) }} {
    let place = params.{{ table.name }}_offset + index;
    return {{ elements.load(table.name, table.type, "place") }};
}
{% endfor %}

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    let packet = id.x;
    if packet >= params.packets {
        return;
    }
    // Lavapipe compiles a uniform in as a constant if a condition depends on uniforms alone. That
    // would undo every barrier, so the zero is never used without the packet.
    let zero = params.zero & packet;
{% if uses_hardware %}
    runtime_zero = zero;
{% endif %}
{% if rank %}
    {{ elements.coordinates("at", "params.first + packet * LANES", rank) }}
{% endif %}
{% if in_runs %}
{{ runs.load(in_runs, rank) -}}
{% endif %}
{% if strided %}
{% for lane in range(lanes) %}
{% for operand in strided %}
    let {{ operand.name }}_index{{ lane }} = params.{{ operand.name }}_offset + {{ elements.offset("at", rank, operand.name ~ "_stride") }};
{% endfor %}
{% for operand in inputs if operand.access == "strided" %}
    let {{ operand.name }}_{{ lane }} = {{ elements.load(operand.buffer, operand.type, "%s_index%d" % (operand.buffer, lane)) }};
{% endfor %}
{% if not loop.last %}
    {{ elements.advance("at", rank) }}
    at0 = min(at0, params.length0 - 1u);
{% endif %}
{% endfor %}
{% endif %}
{% for operand in inputs if operand.in_packets %}
{% for vector in range(operand.vectors) %}
    let {{ operand.name }}_packet{{ vector }} = {{ operand.load(vector) }};
{% endfor %}
{% endfor %}
{% for line in fast %}
    {{ line }}
{% endfor %}
{% for output in outputs %}
{% for word in output.words %}
    var {{ output.name }}_word{{ loop.index0 }} = {{ word }};
{% endfor %}
{% endfor %}
{% if careful %}
    if {{ "risk" if fast else "true" }} {
{% if uses_hardware %}
        // Another zero, so that no value of the fast code stays in a register for use here.
        runtime_zero = params.zero & ~packet;
{% endif %}
{% set together = careful.results[0] | length %}
        // An opaque bound keeps the loop from being unrolled.
        for (var turn = 0u; turn < {{ lanes // together }}u{{ " + zero" if together < lanes }}; turn++) {
{% for lane in range(together) %}
            let lane{{ lane }} = {{ together }}u * turn + {{ lane }}u;
{% endfor %}
{% for line in careful.lines %}
            {{ line }}
{% endfor %}
{% for output in outputs %}
{% for value in careful.results[loop.index0] %}
{% for line in output.replace_lane("lane%d" % loop.index0, value) %}
            {{ line }}
{% endfor %}
{% endfor %}
{% endfor %}
        }
    }
{% endif %}
{% for output in outputs if output.in_packets %}
{% for line in output.store() %}
    {{ line }}
{% endfor %}
{% endfor %}
{% for output in outputs if output.access == "signal" %}
    var signal = 0u;
{% for lane in range(lanes) %}
    signal |= select(0u, signal_word{{ lane }} & params.signals, packet * LANES + {{ lane }}u < params.count);
{% endfor %}
    if signal != 0u {
        atomicOr(&status.signals, signal << params.signal_shift);
    }
{% endfor %}
{% for output in outputs if output.access == "strided" %}
{% for lane in range(lanes) %}
    if packet * LANES + {{ lane }}u < params.count {
        let value = {{ output.written_lane(lane) }};
        {{ elements.store(output.name, output.type, "%s_index%d" % (output.name, lane), "value") | indent(4) }}
    }
{% endfor %}
{% endfor %}
}
