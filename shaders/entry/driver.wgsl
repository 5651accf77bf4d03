{# What the driver makes of ordinary floating-point code. Each formula has operands of its own, so
   that none shares a product with another. #}
{% import "entry/elements.wgsl" as elements %}
{% if t == "f16" %}
enable f16;

{% endif %}
{{ elements.parameters(["zero", "count"]) }}
@group(0) @binding(1) var<storage, read> operands: array<{{ t }}>;
@group(0) @binding(2) var<storage, read_write> results: array<{{ t }}>;

fn barrier(x: {{ t }}) -> {{ t }} {
{% if t == "f64" and int64 %}
    return bitcast<f64>(bitcast<u64>(x) | u64(params.zero));
{% elif t == "f64" %}
    return x;
{% else %}
    return {{ t }}(bitcast<f32>(bitcast<u32>(f32(x)) | params.zero));
{% endif %}
}

fn formula_fma(a: {{ t }}, b: {{ t }}, c: {{ t }}) -> {{ t }} { return fma(a, b, c); }

fn formula_constants(a: {{ t }}, b: {{ t }}, c: {{ t }}) -> {{ t }} {
    var factor = {{ t }}({{ factor }});
    var addend = {{ t }}({{ addend }});
    return fma(factor, factor, addend);
}

fn formula_multiply_add(a: {{ t }}, b: {{ t }}, c: {{ t }}) -> {{ t }} { return a * b + c; }

fn formula_two_sum(a: {{ t }}, b: {{ t }}, c: {{ t }}) -> {{ t }} { return b - ((a + b) - a); }

fn formula_barriers(a: {{ t }}, b: {{ t }}, c: {{ t }}) -> {{ t }} { return b - barrier(barrier(a + b) - a); }

fn formula_add(a: {{ t }}, b: {{ t }}, c: {{ t }}) -> {{ t }} { return a + b; }

fn formula_subtract(a: {{ t }}, b: {{ t }}, c: {{ t }}) -> {{ t }} { return a - b; }

fn formula_multiply(a: {{ t }}, b: {{ t }}, c: {{ t }}) -> {{ t }} { return a * b; }

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let n = params.count;
    if id.x < n {
{% for name in formulas %}
        let at_{{ name }} = {{ 3 * loop.index0 }}u * n + id.x;
        results[{{ loop.index0 }}u * n + id.x] = formula_{{ name }}(operands[at_{{ name }}], operands[at_{{ name }} + n], operands[at_{{ name }} + 2u * n]);
{% endfor %}
    }
}
