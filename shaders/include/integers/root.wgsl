//! The square root of one word, a bit at a time.

// The square root, rounded down. x is at least 2^30.
fn integer_sqrt(x: u32) -> u32 {
    var root = 0x8000u;
{% for bit in range(14, -1, -1) %}
    root = root_with_bit(root, 1u << {{ bit }}u, x);
{% endfor %}
    return root;
}

fn root_with_bit(root: u32, bit: u32, x: u32) -> u32 {
    return select(root, root | bit, (root | bit) * (root | bit) <= x);
}
