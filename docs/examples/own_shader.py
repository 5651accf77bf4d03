"""A wgpu-py shader of your own, with the include and with buffers that gpufma shares."""

import numpy as np
import wgpu

import gpufma

SHADER = """
@group(0) @binding(0) var<storage, read> factors: array<vec2<f32>>;
@group(0) @binding(1) var<storage, read_write> errors: array<f32>;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    errors[id.x] = gpufma_two_prod_f32(factors[id.x].x, factors[id.x].y).y;
}
"""

gpu = wgpu.utils.get_default_device()
factors = gpufma.asarray([[0.1, 10], [1 / 3, 3]], np.float32, gpufma.Device.from_wgpu(gpu))
errors = gpu.create_buffer(size=8, usage=wgpu.BufferUsage.STORAGE)

module = gpu.create_shader_module(code=gpufma.wgsl(gpufma.two_prod, dtype="float32") + SHADER)
pipeline = gpu.create_compute_pipeline(layout="auto", compute={"module": module})
entries = [{"binding": 0, "resource": factors.buffer}, {"binding": 1, "resource": errors}]
encoder = gpu.create_command_encoder()
compute = encoder.begin_compute_pass()
compute.set_pipeline(pipeline)
compute.set_bind_group(
    0, gpu.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
)
compute.dispatch_workgroups(2)
compute.end()
gpu.queue.submit([encoder.finish()])

print(gpufma.Array.from_buffer(errors, 2, np.float32).tolist())
