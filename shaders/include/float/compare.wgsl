//! Comparisons on the bits. The zeros are equal, and every comparison with a NaN is false.

// Integers that sort as the floats do, with -0 below +0.
fn float_order(x: Bits) -> Bits {
    return x ^ select(bits_from_top(SIGN), Bits(SIGN | (SIGN - 1u)), float_signbit(x));
}

// Whether neither is NaN.
fn float_ordered(x: Bits, y: Bits) -> bool { return max(float_class(x), float_class(y)) <= INFINITY; }

fn float_equal(x: Bits, y: Bits) -> bool {
    let same = bits_is_zero(x ^ y) & !float_isnan(x);
    return same | (float_class(x | y) == 0u);
}

fn float_less(x: Bits, y: Bits) -> bool {
    let below = bits_less(float_order(x), float_order(y));
    return below & float_ordered(x, y) & (float_class(x | y) != 0u);
}

fn float_less_equal(x: Bits, y: Bits) -> bool { return float_ordered(x, y) & !float_less(y, x); }
