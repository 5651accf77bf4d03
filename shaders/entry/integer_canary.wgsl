{# Each integer builtin and operator that our shaders use, on one pair of operands for each invocation.
   `x` and `y` are unsigned, `p` and `q` are the same bits as signed, and `n` is a shift count.
   `operands` holds a row of x and a row of y, and `results` a row for each expression. #}
{% import "entry/elements.wgsl" as elements %}
{{ elements.parameters(["count"]) }}
@group(0) @binding(1) var<storage, read> operands: array<u{{ width }}>;
@group(0) @binding(2) var<storage, read_write> results: array<{{ "atomic<u32>" if atomics else "u%d" % width }}>;

{{ elements.status(3) }}

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    if id.x >= params.count {
        return;
    }
    let x = operands[id.x];
    let y = operands[params.count + id.x];
    let p = bitcast<i{{ width }}>(x);
    let q = bitcast<i{{ width }}>(y);
    let n = u32(y) & {{ width - 1 }}u;
{% for text in expressions %}
{% set result = "results[%du * params.count + id.x]" % loop.index0 %}
{% if text in atomics %}
    atomicStore(&{{ result }}, x);
    {{ text }}(&{{ result }}, y);
{% elif atomics %}
    atomicStore(&{{ result }}, u32({{ text }}));
{% else %}
    {{ result }} = u{{ width }}({{ text }});
{% endif %}
{% endfor %}
}
