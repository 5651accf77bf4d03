{# What belongs to no one format. #}

{% for mode in roundings %}
const {{ mode.name }} = {{ mode.value }}u;

{% endfor %}
// Must hold 0, from a source that the compiler cannot see. ORing it into a rounded result is what
// keeps the compiler from rewriting floating-point arithmetic.
var<private> runtime_zero: u32;

// Set when a hardware result may be wrong, and must be computed again by emulation.
var<private> risk: bool;

// Whether a directed mode increases an inexact magnitude.
fn rounds_away(negative: bool, mode: u32) -> bool { return mode == select(UP, DOWN, negative); }

// The next `width` <= 12 bits of remainder / divisor, too small by less than 2. `top` holds the
// remainder's leading 16 bits, at half the scale of the divisor's in `reciprocal_of`.
fn quotient_digit(top: u32, reciprocal: u32, width: u32) -> u32 {
    return (top * reciprocal) >> (30u - width);
}

// `top` is a divisor's leading bits, from 2^15 to below 2^16.
fn reciprocal_of(top: u32) -> u32 { return 0x80000000u / (top + 1u); }

// Rounded down; x is at least 2^30.
fn integer_sqrt(x: u32) -> u32 {
    var root = 0x8000u;
{% for bit in range(14, -1, -1) %}
    root = root_with_bit(root, {{ (2 ** bit) | hex }}, x);
{% endfor %}
    return root;
}

fn root_with_bit(root: u32, bit: u32, x: u32) -> u32 {
    return select(root, root | bit, (root | bit) * (root | bit) <= x);
}

// To and from the adapter's own integer of that width.
fn u64_joined(x: vec2<u32>) -> u64 { return (u64(x.y) << 32u) | u64(x.x); }

fn u64_split(x: u64) -> vec2<u32> { return vec2(u32(x), u32(x >> 32u)); }

fn u32_joined(x: u32) -> u32 { return x; }

fn u32_split(x: u32) -> u32 { return x; }

fn f64_from_bits(x: vec2<u32>) -> f64 { return bitcast<f64>(u64_joined(x)); }

fn f64_to_bits(x: f64) -> vec2<u32> { return u64_split(bitcast<u64>(x)); }

fn f32_from_bits(x: u32) -> f32 { return bitcast<f32>(x); }

fn f32_to_bits(x: f32) -> u32 { return bitcast<u32>(x); }

// Software renderers load and store a component at a time, so wide ones halve the cost.
fn words_of(x: vec2<u64>) -> vec4<u32> {
    return vec4(u32(x.x), u32(x.x >> 32u), u32(x.y), u32(x.y >> 32u));
}

// The shifts are scalar, since Clang refuses to shift a vector by one of another width.
fn doublewords_of(x: vec4<u32>) -> vec2<u64> { return vec2(u64_joined(x.xy), u64_joined(x.zw)); }
