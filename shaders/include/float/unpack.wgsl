//! Takes a float apart. An infinity or NaN comes out as a large number, so callers test for those.

// The exponent field, with 1 for zeros and subnormals.
fn float_exponent(x: Bits) -> u32 { return max(bits_top(float_abs(x)) >> FIELD_SHIFT, 1u); }

// The fraction, and above it the hidden bit if x has one.
fn float_significand(x: Bits) -> Bits {
    let top = bits_top(float_abs(x));
    return bits_with_top(x, min(top, (top & (MIN_NORMAL - 1u)) | MIN_NORMAL));
}

// Where a normalised significand has its leading one. The bit above is free for a carry.
const LEADING_BIT = bits_width - 2u;

// How many bits of a normalised significand lie below the format's last place.
const EXTRA_BITS = LEADING_BIT - FRACTION_BITS;

// The significand is 0 or has its leading one just below the top bit. `exponent` is that one's biased
// exponent, and may lie outside the format's range.
struct Normalised {
    significand: Bits,
    exponent: i32,
}

// The top bit of `significand` is clear, and `exponent` is that of the next. Zero stays zero.
fn float_normalise(significand: Bits, exponent: i32) -> Normalised {
    let shift = bits_leading_zeros(significand | bits_from_word(1u)) - 1u;
    return Normalised(bits_shift_left(significand, shift), exponent - i32(shift));
}

fn float_unpack(x: Bits) -> Normalised {
    return float_normalise(float_significand(x), i32(float_exponent(x)) + i32(EXTRA_BITS));
}
