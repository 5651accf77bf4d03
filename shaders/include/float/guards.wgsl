//! Checks around arithmetic on the driver's floats.
//!
//! `guards` names the driver's flaws, and each guard sets `risk` wherever its flaw could matter. Every
//! operand has passed through `admit` or `result`. A result may be any NaN.

// Whether a magnitude is above 0 and below `bound`, which is a top word.
fn float_is_tiny(x: Bits, bound: u32) -> bool { return float_class(x) - 1u < bound - 1u; }

fn float_both_nonzero(a: Bits, b: Bits) -> bool { return min(float_class(a), float_class(b)) != 0u; }

// Prepares a value that no hardware operation gave, for use in one.
fn float_admit(x: Bits) -> Bits {
{% if "subnormals" in guards %}
    risk |= float_is_tiny(x, MIN_NORMAL);
{% endif %}
{% if "specials" in guards %}
    risk |= !float_isfinite(x);
{% endif %}
    return float_opaque(x);
}

// `may_underflow` is false where the operands prove that a result below the normal range is 0.
fn float_result(x: Bits, may_underflow: bool) -> Bits {
{% if "subnormals" in guards %}
    risk |= may_underflow & (float_class(x) < MIN_NORMAL);
{% endif %}
{% if "zero_sign" in guards %}
    risk |= float_class(x) == 0u;
{% endif %}
{% if "specials" in guards %}
    // An overflow may have stopped at the largest finite number.
    risk |= float_class(x) >= INFINITY - 1u;
{% endif %}
    return x;
}
