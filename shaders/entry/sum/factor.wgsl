{# Takes a float apart, and widens it exactly to the working format. The generic names are those of
   its own format. #}
fn factor_{{ fmt.suffix }}(x: Bits) -> Factor {
    let significand = {{ "u64_from_word" if fmt.words < grid.working.words }}(float_significand(x));
    return Factor(
        u{{ 32 * grid.working.words }}_shift_left(significand, FACTOR_BITS - PRECISION),
        i32(float_exponent(x)) + (WORKING_BIAS - i32(BIAS) - 1),
        float_class(x) == 0u,
        float_signbit(x),
        i32(float_class(x) - INFINITY),
    );
}
