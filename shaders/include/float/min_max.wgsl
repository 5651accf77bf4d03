//! The lesser and the greater number. -0 is below +0, and the result is NaN only if both are.

fn float_fmin(x: Bits, y: Bits) -> Bits {
    let first = bits_less(float_order(x), float_order(y)) & !float_isnan(x);
    return float_canonical(select(y, x, first | float_isnan(y)));
}

fn float_fmax(x: Bits, y: Bits) -> Bits {
    let first = bits_less(float_order(y), float_order(x)) & !float_isnan(x);
    return float_canonical(select(y, x, first | float_isnan(y)));
}
