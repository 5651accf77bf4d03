{# Unsigned integers of 32, 64 and 128 bits: u32, vec2<u32> and vec4<u32>, low word first.
   Arithmetic wraps. No hardware shift here has a count above 31, which naga does not mask. #}

fn u32_top(x: u32) -> u32 { return x; }

fn u32_from_top(top: u32) -> u32 { return top; }

fn u32_from_word(word: u32) -> u32 { return word; }

fn u32_low(x: u32) -> u32 { return x; }

fn u32_is_zero(x: u32) -> bool { return x == 0u; }

fn u32_less(x: u32, y: u32) -> bool { return x < y; }

fn u32_add(x: u32, y: u32) -> u32 { return x + y; }

fn u32_subtract(x: u32, y: u32) -> u32 { return x - y; }

fn u32_increment_if(x: u32, condition: bool) -> u32 { return x + u32(condition); }

fn u32_times(x: u32, word: u32) -> u32 { return x * word; }

// The product of two half-width integers.
fn u32_product(x: u32, y: u32) -> u32 { return x * y; }

// Not through the index of the first leading bit, which naga 29 gets wrong on Metal for 0xffffffff.
fn u32_leading_zeros(x: u32) -> u32 { return countLeadingZeros(x); }

// count is 0 to 31, here and in the next two.
fn u32_shift_left(x: u32, count: u32) -> u32 { return x << count; }

fn u32_shift_right(x: u32, count: u32) -> u32 { return x >> count; }

// Sets the last bit if a one is shifted out.
fn u32_shift_right_sticky(x: u32, count: u32) -> u32 {
    return (x >> count) | u32(bits_below(x, count) != 0u);
}

// What a right shift by 0 to 31 moves into the next lower word.
fn bits_below(x: u32, count: u32) -> u32 { return (x << 1u) << (31u - count); }

// What a left shift by 0 to 31 moves into the next higher word.
fn bits_above(x: u32, count: u32) -> u32 { return (x >> 1u) >> (31u - count); }

fn u64_top(x: vec2<u32>) -> u32 { return x.y; }

fn u64_from_top(top: u32) -> vec2<u32> { return vec2(0u, top); }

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

// count is 0 to 63, here and in the next two.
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

// Sets the last bit if a one is shifted out.
fn u64_shift_right_sticky(x: vec2<u32>, count: u32) -> vec2<u32> {
    let far = count >= 32u;
    let lost = select(0u, x.x, far) | bits_below(select(x.x, x.y, far), count & 31u);
    return u64_shift_right(x, count) | vec2(min(lost, 1u), 0u);
}

// The high half; its last bit is set if the low half is not 0.
fn u64_high_sticky(x: vec2<u32>) -> u32 { return x.y | min(x.x, 1u); }

fn u64_from_high(x: u32) -> vec2<u32> { return vec2(0u, x); }

fn u128_top(x: vec4<u32>) -> u32 { return x.w; }

fn u128_is_zero(x: vec4<u32>) -> bool { return (x.x | x.y | x.z | x.w) == 0u; }

fn u128_add(x: vec4<u32>, y: vec4<u32>) -> vec4<u32> {
    let w0 = x.x + y.x;
    let w1 = x.y + y.y + u32(w0 < y.x);
    let w2 = x.z + y.z + carry_out(x.y, y.y, w1);
    return vec4(w0, w1, w2, x.w + y.w + carry_out(x.z, y.z, w2));
}

// The carry of x + y + (0 or 1), from that sum's low word.
fn carry_out(x: u32, y: u32, sum: u32) -> u32 { return ((x & y) | ((x | y) & ~sum)) >> 31u; }

fn u128_increment_if(x: vec4<u32>, condition: bool) -> vec4<u32> {
    let into_y = condition & (x.x == 0xffffffffu);
    let into_z = into_y & (x.y == 0xffffffffu);
    return x + vec4(u32(condition), u32(into_y), u32(into_z), u32(into_z & (x.z == 0xffffffffu)));
}

// x and y are below 2^63, and multiples of 2^7: four digits of 14 bits each, so that no column of
// the long multiplication overflows a word.
fn u128_product(x: vec2<u32>, y: vec2<u32>) -> vec4<u32> {
    let a = digits_14(x);
    let b = digits_14(y);
    let c0 = a.x * b.x;
    let c1 = a.x * b.y + a.y * b.x + (c0 >> 14u);
    let c2 = a.x * b.z + a.y * b.y + a.z * b.x + (c1 >> 14u);
    let c3 = a.x * b.w + a.y * b.z + a.z * b.y + a.w * b.x + (c2 >> 14u);
    let c4 = a.y * b.w + a.z * b.z + a.w * b.y + (c3 >> 14u);
    let c5 = a.z * b.w + a.w * b.z + (c4 >> 14u);
    let c6 = a.w * b.w + (c5 >> 14u);
    // Column k stands at bit 14 * (k + 1).
    return vec4(
        ((c0 & 0x3fffu) << 14u) | (c1 << 28u),
        ((c1 & 0x3fffu) >> 4u) | ((c2 & 0x3fffu) << 10u) | (c3 << 24u),
        ((c3 & 0x3fffu) >> 8u) | ((c4 & 0x3fffu) << 6u) | (c5 << 20u),
        ((c5 & 0x3fffu) >> 12u) | (c6 << 2u),
    );
}

fn digits_14(x: vec2<u32>) -> vec4<u32> {
    return vec4(x.x >> 7u, (x.x >> 21u) | (x.y << 11u), x.y >> 3u, x.y >> 17u) & vec4(0x3fffu);
}

// x is not 0.
fn u128_leading_zeros(x: vec4<u32>) -> u32 {
    let low = u64_is_zero(x.zw);
    return select(0u, 64u, low) + u64_leading_zeros(select(x.zw, x.xy, low));
}

// count is 0 to 127, here and in the next one.
fn u128_shift_left(x: vec4<u32>, count: u32) -> vec4<u32> {
    let halves = select(x, vec4(0u, 0u, x.xy), count >= 64u);
    let words = select(halves, vec4(0u, halves.xyz), (count & 32u) != 0u);
    let n = count & 31u;
    let spill = vec4(0u, bits_above(words.x, n), bits_above(words.y, n), bits_above(words.z, n));
    return (words << vec4(n)) | spill;
}

// Sets the last bit if a one is shifted out.
fn u128_shift_right_sticky(x: vec4<u32>, count: u32) -> vec4<u32> {
    let by_half = count >= 64u;
    let by_word = (count & 32u) != 0u;
    let halves = select(x, vec4(x.zw, 0u, 0u), by_half);
    let words = select(halves, vec4(halves.yzw, 0u), by_word);
    let n = count & 31u;
    let lost = select(0u, x.x | x.y, by_half) | select(0u, halves.x, by_word) | bits_below(words.x, n);
    let spill = vec4(bits_below(words.y, n), bits_below(words.z, n), bits_below(words.w, n), 0u);
    return (words >> vec4(n)) | spill | vec4(min(lost, 1u), 0u, 0u, 0u);
}

// The high half; its last bit is set if the low half is not 0.
fn u128_high_sticky(x: vec4<u32>) -> vec2<u32> { return vec2(x.z | min(x.x | x.y, 1u), x.w); }

fn u128_from_high(x: vec2<u32>) -> vec4<u32> { return vec4(0u, 0u, x); }
