//! Between float16 and float32, without the feature shader-f16.

fn f16_widen(x: u32) -> f32 { return unpack2x16float(x).x; }

// To nearest even. Adding 2^13 times the power of two below |x| leaves just the bits of a float16,
// as an integer in the sum's last places. pack2x16float may round either way.
fn f16_narrow(wide: f32) -> u32 {
    let x = f32_to_bits(wide);
    let binade = clamp(x & f32_infinity, 113u << 23u, 143u << 23u);
    let shifter = binade + (13u << 23u);
    let sum = f32_opaque(f32_to_bits(f32_from_bits(f32_abs(x)) + f32_from_bits(shifter)));
    let magnitude = min(sum - shifter + ((binade >> 13u) - (113u << 10u)), f16_infinity);
    return magnitude | select(0u, f16_nan, f32_isnan(x)) | ((x >> 16u) & f16_sign);
}
