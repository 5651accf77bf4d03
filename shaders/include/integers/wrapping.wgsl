//! The operators of int32, uint32, int64 and uint64, for any operands. All four are held as unsigned words.
//! A shift count that is negative or too long shifts every bit out.

fn u16_of_u16(x: u32) -> u32 { return x; }
fn u16_of_u32(x: u32) -> u32 { return x & 0xffffu; }
fn u32_of_u16(x: u32) -> u32 { return x; }
fn u32_of_u32(x: u32) -> u32 { return x; }
fn u32_of_u64(x: vec2<u32>) -> u32 { return x.x; }
fn u64_of_u32(x: u32) -> vec2<u32> { return vec2(x, 0u); }
fn u64_of_u64(x: vec2<u32>) -> vec2<u32> { return x; }

fn i32_less(x: u32, y: u32) -> bool { return i32(x) < i32(y); }

fn i64_less(x: vec2<u32>, y: vec2<u32>) -> bool {
    return u64_less(x ^ u64_from_top(0x80000000u), y ^ u64_from_top(0x80000000u));
}

fn u32_left_shift(x: u32, count: u32) -> u32 { return select(0u, x << (count & 31u), count < 32u); }
fn u32_right_shift(x: u32, count: u32) -> u32 { return select(0u, x >> (count & 31u), count < 32u); }
fn i32_right_shift(x: u32, count: u32) -> u32 { return u32(i32(x) >> min(count, 31u)); }

fn u64_left_shift(x: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    return select(vec2(0u), u64_shift_left(x, count.x & 63u), (count.y | (count.x >> 6u)) == 0u);
}

fn u64_right_shift(x: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    return select(vec2(0u), u64_shift_right(x, count.x & 63u), (count.y | (count.x >> 6u)) == 0u);
}

fn i64_right_shift(x: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    let fill = vec2(u32(i32(x.y) >> 31u));
    return u64_right_shift(x ^ fill, count) ^ fill;
}

fn u32_multiply(x: u32, y: u32) -> u32 { return x * y; }

fn u64_multiply(x: vec2<u32>, y: vec2<u32>) -> vec2<u32> {
    let first = (x.x >> 16u) * (y.x & 0xffffu) + (((x.x & 0xffffu) * (y.x & 0xffffu)) >> 16u);
    let second = (x.x & 0xffffu) * (y.x >> 16u) + (first & 0xffffu);
    let carried = (x.x >> 16u) * (y.x >> 16u) + (first >> 16u) + (second >> 16u);
    return vec2(x.x * y.x, carried + x.x * y.y + x.y * y.x);
}

fn u32_quotient(x: u32, y: u32) -> u32 { return x / max(y, 1u); }

// One step of long division in base 2^16: the digit, and the new remainder. The divisor has its top bit
// set, and exceeds `rest`. A digit that is estimated from the divisor's high half is at most 2 too large.
fn long_division_step(rest: u32, next: u32, divisor: u32) -> vec2<u32> {
    let estimate = min(rest / (divisor >> 16u), 0xffffu);
    let left = u64_subtract(vec2((rest << 16u) | next, rest >> 16u), u64_multiply(vec2(divisor, 0u), vec2(estimate, 0u)));
    let excess = u32(i32(left.y) < 0) + u32(i32(u64_add(left, vec2(divisor, 0u)).y) < 0);
    return vec2(estimate - excess, left.x + excess * divisor);
}

// A divisor of one word takes the high word first, and then two steps. One of two words is cut to its
// leading 32 bits, which leaves the quotient at most 1 too large.
fn u64_quotient(x: vec2<u32>, given: vec2<u32>) -> vec2<u32> {
    let y = vec2(given.x | u32(u64_is_zero(given)), given.y);
    let short = y.y == 0u;
    let zeros = u64_leading_zeros(y);
    let divisor = u64_shift_left(y, zeros).y;
    let high = select(0u, u32_quotient(x.y, y.x), short);
    let rest = select(u64_shift_right(x, 1u), u64_shift_left(vec2(x.x, x.y - high * y.x), zeros & 31u), short);
    let first = long_division_step(rest.y, rest.x >> 16u, divisor);
    let low = (first.x << 16u) | long_division_step(first.y, rest.x & 0xffffu, divisor).x;
    let lowered = max(low >> (31u - (zeros & 31u)), 1u) - 1u;
    let fits_again = !u64_less(u64_subtract(x, u64_multiply(y, vec2(lowered, 0u))), y);
    return vec2(select(lowered + u32(fits_again), low, short), high);
}
