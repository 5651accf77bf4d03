//! Between words and the adapter's own integers. Those of 64 bits need the feature shader-int64.

fn u64_joined(x: vec2<u32>) -> u64 { return (u64(x.y) << 32u) | u64(x.x); }

fn u64_split(x: u64) -> vec2<u32> { return vec2(u32(x), u32(x >> 32u)); }

fn u32_joined(x: u32) -> u32 { return x; }

fn u32_split(x: u32) -> u32 { return x; }

// Software renderers load and store a component at a time, so wide ones halve the cost.
fn words_of(x: vec2<u64>) -> vec4<u32> {
    return vec4(u32(x.x), u32(x.x >> 32u), u32(x.y), u32(x.y >> 32u));
}

// The shifts are scalar, since Clang refuses to shift a vector by one of another width.
fn doublewords_of(x: vec4<u32>) -> vec2<u64> { return vec2(u64_joined(x.xy), u64_joined(x.zw)); }
