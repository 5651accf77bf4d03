//! Unsigned integers of 128 bits, as vec4<u32> with the low word first. Arithmetic wraps.
//! Every shift count must be below 128, because naga does not mask it.

const u128_width = 128u;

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

fn u128_shift_left(x: vec4<u32>, count: u32) -> vec4<u32> {
    let halves = select(x, vec4(0u, 0u, x.xy), count >= 64u);
    let words = select(halves, vec4(0u, halves.xyz), (count & 32u) != 0u);
    let n = count & 31u;
    let spill = vec4(0u, bits_above(words.x, n), bits_above(words.y, n), bits_above(words.z, n));
    return (words << vec4(n)) | spill;
}

// The last bit is set if a one is shifted out.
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
