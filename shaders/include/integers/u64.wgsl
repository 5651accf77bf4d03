//! Unsigned integers of 64 bits, as vec2<u32> with the low word first. Arithmetic wraps.
//! Every shift count must be below 64, because naga does not mask it.

const u64_width = 64u;

fn u64_top(x: vec2<u32>) -> u32 { return x.y; }

fn u64_from_top(top: u32) -> vec2<u32> { return vec2(0u, top); }

fn u64_with_top(x: vec2<u32>, top: u32) -> vec2<u32> { return vec2(x.x, top); }

fn u64_from_word(word: u32) -> vec2<u32> { return vec2(word, 0u); }

fn u64_low(x: vec2<u32>) -> u32 { return x.x; }

fn u64_is_zero(x: vec2<u32>) -> bool { return (x.x | x.y) == 0u; }

fn u64_less(x: vec2<u32>, y: vec2<u32>) -> bool {
    return select(x.y, x.x, x.y == y.y) < select(y.y, y.x, x.y == y.y);
}

fn u64_add(x: vec2<u32>, y: vec2<u32>) -> vec2<u32> {
    let low = x.x + y.x;
    return vec2(low, x.y + y.y + u32(low < y.x));
}

fn u64_subtract(x: vec2<u32>, y: vec2<u32>) -> vec2<u32> {
    return vec2(x.x - y.x, x.y - y.y - u32(x.x < y.x));
}

fn u64_increment_if(x: vec2<u32>, condition: bool) -> vec2<u32> {
    return vec2(x.x + u32(condition), x.y + u32(condition & (x.x == 0xffffffffu)));
}

// Both are below 2^31, or y is below 2^15, so that the middle sum does not carry.
fn u64_product(x: u32, y: u32) -> vec2<u32> {
    let low = (x & 0xffffu) * (y & 0xffffu);
    let middle = (x >> 16u) * (y & 0xffffu) + (x & 0xffffu) * (y >> 16u);
    return vec2(low + (middle << 16u), (x >> 16u) * (y >> 16u) + ((middle + (low >> 16u)) >> 16u));
}

// word is below 2^15.
fn u64_times(x: vec2<u32>, word: u32) -> vec2<u32> {
    return u64_product(x.x, word) + vec2(0u, x.y * word);
}

// x is not 0.
fn u64_leading_zeros(x: vec2<u32>) -> u32 {
    return select(0u, 32u, x.y == 0u) + u32_leading_zeros(select(x.y, x.x, x.y == 0u));
}

fn u64_shift_left(x: vec2<u32>, count: u32) -> vec2<u32> {
    let moved = select(x, vec2(0u, x.x), count >= 32u);
    let n = count & 31u;
    return vec2(moved.x << n, (moved.y << n) | bits_above(moved.x, n));
}

fn u64_shift_right(x: vec2<u32>, count: u32) -> vec2<u32> {
    let moved = select(x, vec2(x.y, 0u), count >= 32u);
    let n = count & 31u;
    return vec2((moved.x >> n) | bits_below(moved.y, n), moved.y >> n);
}

// The last bit is set if a one is shifted out.
fn u64_shift_right_sticky(x: vec2<u32>, count: u32) -> vec2<u32> {
    let far = count >= 32u;
    let lost = select(0u, x.x, far) | bits_below(select(x.x, x.y, far), count & 31u);
    return u64_shift_right(x, count) | vec2(min(lost, 1u), 0u);
}

// The high half; its last bit is set if the low half is not 0.
fn u64_high_sticky(x: vec2<u32>) -> u32 { return x.y | min(x.x, 1u); }

fn u64_from_high(x: u32) -> vec2<u32> { return vec2(0u, x); }

fn u64_fit(x: vec2<u32>) -> vec2<u32> { return x; }
