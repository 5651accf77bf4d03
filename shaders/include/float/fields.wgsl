//! Signs and classes. Only `canonical` alters a NaN's payload.

// The magnitude in one word. It compares exactly with 0 and with any even top word, such as infinity's.
fn float_class(x: Bits) -> u32 { return bits_high_sticky(x) & (SIGN - 1u); }

fn float_signbit(x: Bits) -> bool { return (bits_top(x) & SIGN) != 0u; }

fn float_signed(magnitude: Bits, negative: bool) -> Bits {
    return magnitude | bits_from_top(select(0u, SIGN, negative));
}

fn float_abs(x: Bits) -> Bits { return x & ~bits_from_top(SIGN); }

fn float_negative(x: Bits) -> Bits { return x ^ bits_from_top(SIGN); }

fn float_copysign(x: Bits, y: Bits) -> Bits { return float_abs(x) | (y & bits_from_top(SIGN)); }

fn float_isnan(x: Bits) -> bool { return float_class(x) > INFINITY; }

fn float_isfinite(x: Bits) -> bool { return float_class(x) < INFINITY; }

// Replaces any NaN by the positive quiet one.
fn float_canonical(x: Bits) -> Bits { return select(x, bits_from_top(NAN), float_isnan(x)); }
