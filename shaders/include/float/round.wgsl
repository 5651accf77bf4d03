//! The one rounding that every emulated operation ends in: add an increment below the last place,
//! cut, and add the exponent field.
//!
//! Emulated operations use integers alone. They have no branch and no loop, because some drivers pay
//! for both sides of a branch, and count iterations.

// The top bit of `significand` is clear. The next has the biased exponent `steps + 1`, and is set
// unless steps is 0. The last bit is sticky: it is set if anything nonzero lies below it.
fn float_round_pack(negative: bool, steps: u32, significand: Bits, mode: u32) -> Bits {
    const last_place = 1u << EXTRA_BITS;
    let nearest = mode == NEAREST_EVEN;
    let away = rounds_away(negative, mode);
    let odd = (bits_low(significand) >> EXTRA_BITS) & 1u;
    let increment = select(select(0u, last_place - 1u, away), last_place / 2u - 1u + odd, nearest);
    let rounded = bits_shift_right(bits_add(significand, bits_from_word(increment)), EXTRA_BITS);
    // The hidden bit, and a carry out of it, add themselves to the exponent.
    let magnitude = rounded + bits_from_top(min(steps, MAX_FIELD) << FIELD_SHIFT);
    let limit = select(bits_with_top(~Bits(), INFINITY - 1u), bits_from_top(INFINITY), nearest | away);
{% if f.words == 1 %}
    return float_signed(min(magnitude, limit), negative);
{% else %}
    return float_signed(select(magnitude, limit, magnitude.y >= INFINITY), negative);
{% endif %}
}

// Rounds a number of any exponent, or zero.
fn float_round(negative: bool, x: Normalised, mode: u32) -> Bits {
    let below_normal = u32(clamp(1 - x.exponent, 0, i32(bits_width - 1u)));
    let steps = select(u32(max(x.exponent - 1, 0)), 0u, bits_is_zero(x.significand));
    return float_round_pack(negative, steps, bits_shift_right_sticky(x.significand, below_normal), mode);
}

// NaN if `nan`, else an infinity of the given sign if `infinite`, else `finite`.
fn float_or_special(finite: Bits, nan: bool, infinite: bool, negative: bool) -> Bits {
    let infinity = float_signed(bits_from_top(INFINITY), negative);
    return select(finite, select(infinity, bits_from_top(NAN), nan), nan | infinite);
}
