// TwoSum's error term with no barrier, which is 0 if the driver simplifies it.
// tools/build_canary.py makes no_contraction.spv from this.

@group(0) @binding(1) var<storage, read> operands: array<f32>;
@group(0) @binding(2) var<storage, read_write> errors: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < params.size {
        let a = operands[id.x];
        let b = operands[params.size + id.x];
        errors[id.x] = b - ((a + b) - a);
    }
}
