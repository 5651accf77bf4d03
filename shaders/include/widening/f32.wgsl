//! Between float32 and float64, by the driver's own conversions.

fn f32_widen(x: u32) -> f64 { return f64(f32_from_bits(x)); }

fn f32_narrow(x: f64) -> u32 { return f32_to_bits(f32(x)); }
