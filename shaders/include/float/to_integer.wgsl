//! Rounding to a whole number: add to the bits below the one that is worth 1, then clear them.
//! A carry runs into the exponent field, as it should. The sign is always kept, also on a zero.

// The bit that is worth 1, or the last bit if x is too large to have a fraction. |x| is at least 1.
fn float_unit(x: Bits) -> Bits {
    let field = clamp(float_class(x) >> FIELD_SHIFT, BIAS, BIAS + FRACTION_BITS);
    return bits_shift_left(bits_from_word(1u), BIAS + FRACTION_BITS - field);
}

// Adds `increment` to the magnitude and cuts the fraction off. A magnitude below 1 becomes 0 or 1.
fn float_to_integer(x: Bits, increment: Bits, reaches_one: bool) -> Bits {
    let fraction = bits_subtract(float_unit(x), bits_from_word(1u));
    let large = bits_add(x, increment & fraction) & ~fraction;
    let small = float_copysign(bits_from_top(select(0u, ONE, reaches_one)), x);
    return float_canonical(select(large, small, float_class(x) < ONE));
}

fn float_floor(x: Bits) -> Bits {
    let negative = float_signbit(x) & (float_class(x) != 0u);
    return float_to_integer(x, select(Bits(), ~Bits(), negative), negative);
}

fn float_ceil(x: Bits) -> Bits {
    let positive = !float_signbit(x) & (float_class(x) != 0u);
    return float_to_integer(x, select(Bits(), ~Bits(), positive), positive);
}

fn float_trunc(x: Bits) -> Bits { return float_to_integer(x, Bits(), false); }

// Adds a half, less one last place if the whole part is even, so that ties go to even.
fn float_rint(x: Bits) -> Bits {
    let unit = float_unit(x);
    let even = bits_from_word(u32(bits_is_zero(x & unit)));
    let increment = bits_subtract(bits_shift_right(unit, 1u), even);
    return float_to_integer(x, increment, float_class(x) > ONE - MIN_NORMAL);
}
