//! Estimates in one word, from which division and the square root take their digits.

// `top` is a divisor's leading bits, from 2^15 to below 2^16. The result is never too large.
fn reciprocal_of(top: u32) -> u32 { return 0x80000000u / (top + 1u); }

// The next `width` <= 12 bits of remainder / divisor, too small by less than 2. `top` holds the
// remainder's leading 16 bits, at half the scale of the divisor's in `reciprocal_of`.
fn quotient_digit(top: u32, reciprocal: u32, width: u32) -> u32 {
    return (top * reciprocal) >> (30u - width);
}
