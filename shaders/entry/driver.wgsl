// Shows what the driver makes of ordinary floating-point code. Each invocation runs every formula on
// one case. Each formula has rows of operands of its own, so that none shares a product with another.

alias Float = {{ float_type }};

@group(0) @binding(1) var<storage, read> operands: array<Float>;
@group(0) @binding(2) var<storage, read_write> results: array<Float>;

// Hides where a value came from, by a zero that the compiler cannot see.
fn barrier(x: Float) -> Float {
{% if float_type != "f64" %}
    return Float(bitcast<f32>(bitcast<u32>(f32(x)) | params.zero));
{% elif has_int64 %}
    return bitcast<f64>(bitcast<u64>(x) | u64(params.zero));
{% else %}
    return x;
{% endif %}
}

// (1 + e)**2 - (1 + 2e) is e**2, or 0 if the product is rounded first.
fn formula_constants(a: Float, b: Float, c: Float) -> Float {
    var factor = Float({{ 1 + epsilon }});
    var addend = Float({{ -1 - 2 * epsilon }});
    return fma(factor, factor, addend);
}

fn formula_fma(a: Float, b: Float, c: Float) -> Float { return fma(a, b, c); }
fn formula_multiply_add(a: Float, b: Float, c: Float) -> Float { return a * b + c; }
fn formula_two_sum(a: Float, b: Float, c: Float) -> Float { return b - ((a + b) - a); }
fn formula_barriers(a: Float, b: Float, c: Float) -> Float { return b - barrier(barrier(a + b) - a); }
fn formula_add(a: Float, b: Float, c: Float) -> Float { return a + b; }
fn formula_subtract(a: Float, b: Float, c: Float) -> Float { return a - b; }
fn formula_multiply(a: Float, b: Float, c: Float) -> Float { return a * b; }

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = params.size;
    if id.x >= row {
        return;
    }
    var source = id.x;
    var place = id.x;
{% for name in formulas %}
    results[place] = formula_{{ name }}(operands[source], operands[source + row], operands[source + 2u * row]);
    source += 3u * row;
    place += row;
{% endfor %}
}
