//! Sums and fused products in float32 and float64, to nearest even, on a driver whose one flaw is that
//! it flushes subnormals. Small terms are scaled up by 2^K, so that it meets no subnormal that matters.
//!
//! Let p be the precision, m the least normal number, and M = 2^K m. Subnormals are multiples of
//! 2^(1-p) m. Scaled, they lie on "the grid": the multiples of 2^(1-p) M, which is also the spacing of the
//! floats from M to 2M. One fact serves throughout. A product has at most 2p bits, so
//!
//!     (*) if |ab| >= 2^n, then ab is a multiple of 2^(n + 1 - 2p).
//!
//! Sums. If both terms are below 2^(p+2) m, both are scaled. Their sum is on the grid, so it is exact
//! below M, and from M on it rounds as the unscaled sum does. Otherwise the larger term's neighbours are
//! at least 4m away, so a subnormal changes nothing, and terms that cancel leave a multiple of 4m.
//!
//! Why T = 2p + 2. An fma is "low" if c and the rounded product are both below 2^T m. If it is not low,
//! either c is more than twice the product, and little cancels, or |ab| >= 2^(T-1) m, and by (*) ab is
//! a multiple of 4m. So the sum is never subnormal. A subnormal c can then only break a tie, by its sign,
//! and m does that equally well. A subnormal factor does matter, so a lesser factor below 1 goes up by
//! 2^K, and the other comes down. If that takes the other below m, m stands in for it. The product is
//! below M^2 either way, which is less than a quarter of the last place of c >= 2^T m. This needs
//! 2^(2K) m <= 2^(p+1): for float32, 2^18 <= 2^25.
//!
//! Why K = 3p. A low fma scales the lesser factor and c, and computes S = 2^K (ab + c). If c is not 0,
//! it is at least 2^(1-p) m. A product that cancels more than half of it is at least 2^-p m, and by (*)
//! a multiple of 2^(1-3p) m. So S is 0 or above m: it is not flushed, and its sign is right. If c is 0,
//! the sign is the product's. If both factors are subnormal, m stands in for the greater, and the
//! product stays far too small to matter but for its sign.
//!
//! Why the offset rounds once. From M on, S rounds as ab + c does. Below M it must be rounded to the grid,
//! and rounding the fused result again would round twice. So a second fma starts from the terms, with
//! an offset whose sign is opposite to c's. The offset is 2M if S has the sign of c, and else M, so the
//! total's magnitude is 2M - |S| or M + |S|, where the hardware rounds to the grid. Both offsets are even
//! multiples of the spacing, so ties go the same way. The difference between the bits of the total and
//! of the offset is the subnormal result. The offset joins 2^K c beforehand, and that sum is exact if
//! |c| <= 2^p m: it lies on the grid and within 2M of 0, or else it is a smaller multiple of the last
//! place of 2^K c, or (2^p - 1) M. A larger c leaves S below M only if |ab| > 2^p m. Then by (*) S is on
//! the grid, the first fma was exact, and the offset is added to its result.
//!
//! Magnitudes are compared as signed integers, which some processors do faster. Constants may fold in
//! those tests, but are hidden from the arithmetic. A result may be any NaN.

//! These bit patterns are spelled out, because naga 29 computes no 64-bit constant.
{% set p = f.precision %}
{% set K = 3 * p %}
{% set T = 2 * p + 2 %}
{% macro binades(n) %}NativeInt({{ "%#x" % (n * f.min_normal) }}){% endmacro %}
const MAGNITUDE = NativeInt({{ "%#x" % f.magnitude }});
// The least normal number, m. Adding these bits to those of a normal number doubles it.
const BINADE = {{ binades(1) }};
// Adding these bits to those of a normal number scales it up, by 2^K.
const SCALE = {{ binades(K) }};
// 2^K m, or M.
const SCALED_NORMAL = {{ binades(1 + K) }};
const TWICE_SCALED_NORMAL = {{ binades(2 + K) }};
// The number 1.
const UNITY = {{ binades(f.bias) }};
// The number 2^-K.
const DOWNWARD = {{ binades(f.bias - K) }};
// 2^(p+2) m. The terms of a sum are scaled if both are below this.
const LOW_SUM = {{ binades(1 + p + 2) }};
// 2^T m. The terms of an fma are scaled if both are below this.
const LOW_FMA = {{ binades(1 + T) }};
const SCALED_LOW_FMA = {{ binades(1 + T + K) }};
// 2^p m. A subnormal result of an fma with a larger addend is exact.
const EXACT_ADDEND = {{ binades(1 + p) }};

fn float_joined(x: Bits) -> NativeInt { return bitcast<NativeInt>(bits_joined(x)); }

fn float_split(x: NativeInt) -> Bits { return bits_split(bitcast<NativeUint>(x)); }

// There is no barrier, so the result must meet only integer operations, or be hidden.
fn float_sum_of(x: NativeInt, y: NativeInt) -> NativeInt {
    return bitcast<NativeInt>(bitcast<Float>(x) + bitcast<Float>(y));
}

// x and y are magnitudes, but a NaN could come out with either sign. There is no barrier.
fn float_product_of(x: NativeInt, y: NativeInt) -> NativeInt {
    return bitcast<NativeInt>(bitcast<Float>(x) * bitcast<Float>(y)) & MAGNITUDE;
}

// There is no barrier, so the result must meet only integer operations, or be hidden.
fn float_fma_of(x: NativeInt, y: NativeInt, z: NativeInt) -> NativeInt {
    return bitcast<NativeInt>(fma(bitcast<Float>(x), bitcast<Float>(y), bitcast<Float>(z)));
}

// 2^K x, for a magnitude below 1. A subnormal gains a hidden bit here, which is taken off again.
fn float_scaled_up(x: NativeInt) -> NativeInt {
    let raised = x + SCALE;
    return min(raised, float_sum_of(raised + BINADE, ~MAGNITUDE | SCALED_NORMAL));
}

// 2^-K x, for a magnitude that this leaves exact. The sum moves the bits of a subnormal into place.
fn float_scaled_down(x: NativeInt) -> NativeInt {
    return max(x, float_sum_of(x, SCALED_NORMAL) - BINADE) - SCALE;
}

fn float_scaled_add(first: Bits, second: Bits) -> Bits {
    let a = float_joined(first);
    let b = float_joined(second);
    // Beside a larger term, a subnormal changes nothing, and the sum cannot be one.
    let low = max(a & MAGNITUDE, b & MAGNITUDE) < LOW_SUM;
    let sum = float_hidden(float_sum_of(
        float_hidden(select(a, float_scaled_up(a & MAGNITUDE) | (a & ~MAGNITUDE), low)),
        float_hidden(select(b, float_scaled_up(b & MAGNITUDE) | (b & ~MAGNITUDE), low)),
    ));
    return float_split(select(sum, float_scaled_down(sum & MAGNITUDE) | (sum & ~MAGNITUDE), low));
}

fn float_scaled_subtract(a: Bits, b: Bits) -> Bits { return float_scaled_add(a, float_negative(b)); }

fn float_scaled_fma(first: Bits, second: Bits, third: Bits) -> Bits {
    const zero = NativeInt(0);
    let a = float_joined(first);
    let b = float_joined(second);
    let c = float_joined(third);
    let product_sign = (a ^ b) & ~MAGNITUDE;
    let lesser = float_hidden(min(a & MAGNITUDE, b & MAGNITUDE));
    let greater = float_hidden(max(a & MAGNITUDE, b & MAGNITUDE));
    let addend = c & MAGNITUDE;

    // A small factor goes up. If both terms are low, so does c; else the other factor comes down.
    // The least normal number stands in for what is subnormal even then, since just its sign can matter.
    let small = lesser < UNITY;
    let factor = select(lesser, float_scaled_up(lesser), small);
    let low = small & (addend < LOW_FMA) & (float_product_of(factor, greater) < SCALED_LOW_FMA);
    let x = factor | product_sign;
    let y = max(select(greater, float_product_of(greater, DOWNWARD), small & !low), BINADE);
    let lifted = select(max(addend, BINADE), float_scaled_up(addend), low);
    let z = float_hidden(select(lifted, addend, addend == zero) | (c & ~MAGNITUDE));
    let fused = float_hidden(float_fma_of(x, y, z));
    let size = fused & MAGNITUDE;
    // A product alone may still underflow, and a flush need not keep the sign.
    let result_sign = select(fused & ~MAGNITUDE, product_sign, (addend == zero) & (lesser != zero));

    // A subnormal result is rounded anew from the terms, with an offset that gives it its last place.
    // Being opposite to z, that adds to z exactly, unless z is so large that `fused` is exact already.
    let offset = select(SCALED_NORMAL, TWICE_SCALED_NORMAL, result_sign == (c & ~MAGNITUDE));
    let on_grid = addend > EXACT_ADDEND;
    let offset_addend = float_hidden(float_sum_of(select(z, fused, on_grid), offset | (~c & ~MAGNITUDE)));
    let rounded = select(float_fma_of(x, y, offset_addend), offset_addend, on_grid) & MAGNITUDE;
    let subnormal = max(rounded, offset) - min(rounded, offset);
    let unscaled = select(size - SCALE, subnormal, size < SCALED_NORMAL);
    return float_split(select(size, unscaled, low) | result_sign);
}

// Adding -0 leaves both zeros as they are.
fn float_scaled_multiply(a: Bits, b: Bits) -> Bits { return float_scaled_fma(a, b, bits_from_top(SIGN)); }
