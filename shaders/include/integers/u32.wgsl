//! Unsigned integers of 32 bits, as u32. Arithmetic wraps.
//! Every shift count must be below 32, because naga does not mask it.
//! Many of these do nothing. They let one text serve every width.

const u32_width = 32u;

fn u32_top(x: u32) -> u32 { return x; }

fn u32_from_top(top: u32) -> u32 { return top; }

fn u32_with_top(x: u32, top: u32) -> u32 { return top; }

fn u32_from_word(word: u32) -> u32 { return word; }

fn u32_low(x: u32) -> u32 { return x; }

fn u32_is_zero(x: u32) -> bool { return x == 0u; }

fn u32_less(x: u32, y: u32) -> bool { return x < y; }

fn u32_add(x: u32, y: u32) -> u32 { return x + y; }

fn u32_subtract(x: u32, y: u32) -> u32 { return x - y; }

fn u32_increment_if(x: u32, condition: bool) -> u32 { return x + u32(condition); }

fn u32_times(x: u32, word: u32) -> u32 { return x * word; }

// x and y are below 2^16.
fn u32_product(x: u32, y: u32) -> u32 { return x * y; }

// Not through the index of the first leading bit, which naga 29 gets wrong on Metal for 0xffffffff.
fn u32_leading_zeros(x: u32) -> u32 { return countLeadingZeros(x); }

fn u32_shift_left(x: u32, count: u32) -> u32 { return x << count; }

fn u32_shift_right(x: u32, count: u32) -> u32 { return x >> count; }

// The last bit is set if a one is shifted out.
fn u32_shift_right_sticky(x: u32, count: u32) -> u32 {
    return (x >> count) | u32(bits_below(x, count) != 0u);
}

fn u32_high_sticky(x: u32) -> u32 { return x; }

fn u32_from_high(x: u32) -> u32 { return x; }

// As many leading bits of x as fit. The last is set if a one is dropped.
fn u32_fit(x: vec2<u32>) -> u32 { return u64_high_sticky(x); }

// What a right shift by 0 to 31 moves into the next lower word.
fn bits_below(x: u32, count: u32) -> u32 { return (x << 1u) << (31u - count); }

// What a left shift by 0 to 31 moves into the next higher word.
fn bits_above(x: u32, count: u32) -> u32 { return (x >> 1u) >> (31u - count); }
