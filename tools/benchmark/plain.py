"""The baseline: an ordinary shader, driven by wgpu-py alone."""

import wgpu

FMA = """
@group(0) @binding(0) var<storage, read> a: array<{type}>;
@group(0) @binding(1) var<storage, read> b: array<{type}>;
@group(0) @binding(2) var<storage, read> c: array<{type}>;
@group(0) @binding(3) var<storage, read_write> out: array<{type}>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
    if id.x < arrayLength(&out) {{
        out[id.x] = fma(a[id.x], b[id.x], c[id.x]);
    }}
}}
"""


class Plain:
    """A compute shader on buffers that are made once. The last of `arrays` is its output."""

    def __init__(self, gpu, source, arrays, invocations):
        self.gpu = gpu
        self.workgroups = -(-invocations // 256)
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
        self.buffers = [gpu.create_buffer_with_data(data=x.view("u1"), usage=usage) for x in arrays]
        module = gpu.create_shader_module(code=source)
        self.pipeline = gpu.create_compute_pipeline(layout="auto", compute={"module": module})
        self.group = gpu.create_bind_group(
            layout=self.pipeline.get_bind_group_layout(0),
            entries=[{"binding": k, "resource": buffer} for k, buffer in enumerate(self.buffers)],
        )

    def submit(self):
        encoder = self.gpu.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(self.pipeline)
        compute.set_bind_group(0, self.group)
        compute.dispatch_workgroups(self.workgroups)
        compute.end()
        self.gpu.queue.submit([encoder.finish()])

    def __call__(self):
        self.submit()
        self.gpu._poll_wait()

    def result(self):
        return self.gpu.queue.read_buffer(self.buffers[-1])


def fma(device, operands):
    """`fma()` on 16 bytes of each operand for each invocation."""
    vector = "vec4<f32>" if operands[0].itemsize == 4 else "vec2<f64>"
    arrays = [*operands, operands[0]]
    return Plain(device.wgpu_device, FMA.format(type=vector), arrays, operands[0].nbytes // 16)
