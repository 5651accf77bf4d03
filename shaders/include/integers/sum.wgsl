//! The exact core of addition and fma, for every width: align, add and normalise, without a branch.
//!
//! Only the term with the lesser exponent is shifted, and what it loses is kept as a sticky bit.
//! The caller leaves enough zeros below its terms for that bit to stay below the rounding place.

// The top two bits of `magnitude` are clear, and `exponent` is the biased exponent of the third.
struct uint_term {
    magnitude: Uint,
    exponent: i32,
}

// The top bit of `significand` is clear, and the next has the biased exponent `steps + 1`.
struct uint_total {
    negative: bool,
    steps: u32,
    significand: Uint,
}

// `first` plus or minus `second`. The greater exponent is at least 1. `mode` decides only the sign
// of an exact cancellation.
fn uint_sum(first: uint_term, second: uint_term, first_negative: bool, subtract: bool, mode: u32) -> uint_total {
    // Align.
    let swap = second.exponent > first.exponent;
    let exponent = u32(max(first.exponent, second.exponent));
    let distance = min(u32(abs(first.exponent - second.exponent)), uint_width - 1u);
    let big = select(first.magnitude, second.magnitude, swap);
    let small = uint_shift_right_sticky(select(second.magnitude, first.magnitude, swap), distance);

    // Add. To subtract: ~big + small is small - big - 1, and its complement is big - small.
    let partial = uint_add(big ^ Uint(0u - u32(subtract)), small);
    let complement = u32(i32(uint_top(partial)) >> 31u);
    let flipped = subtract & (complement == 0u);
    let sum = uint_increment_if(partial ^ Uint(complement), flipped);
    let zero = uint_is_zero(sum);
    let negative = select(first_negative != ((swap & subtract) != flipped), mode == DOWN, zero & subtract);

    // Normalise, but not below the least exponent.
    let shift = min((uint_leading_zeros(sum) - 1u) & (uint_width - 1u), exponent);
    return uint_total(negative, select(exponent - shift, 0u, zero), uint_shift_left(sum, shift));
}
