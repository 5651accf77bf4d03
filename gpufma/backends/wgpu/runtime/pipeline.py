"""A compiled shader."""

from __future__ import annotations

from collections.abc import Sequence

import wgpu

from gpufma.backends.wgpu.codegen.templates import Shader

# A `GPUBuffer`, and the offset and size of the bytes that are bound.
Range = tuple[wgpu.GPUBuffer, int, int]


def estimated_bytes(instructions: int) -> int:
    """What a pipeline takes on lavapipe, which keeps more of each than other drivers do."""
    return (1 << 19) + 1500 * instructions


class Pipeline:
    def __init__(self, device: wgpu.GPUDevice, shader: Shader) -> None:
        self._device = device
        self.counted = shader.counted
        self.parameter_bytes = 4 * len(shader.parameters) + 15 & ~15
        kinds: list[dict[str, object]] = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [
            {"type": "storage" if writable else "read-only-storage"}
            for writable in (*shader.writable, True)
        ]
        self._layout = device.create_bind_group_layout(
            entries=[
                {"binding": k, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": kind}
                for k, kind in enumerate(kinds)
            ]
        )
        self.raw = device.create_compute_pipeline(
            layout=device.create_pipeline_layout(bind_group_layouts=[self._layout]),
            compute={
                "module": device.create_shader_module(code=shader.spirv or shader.source),
                "entry_point": "main",
            },
        )

    def bind(self, ranges: Sequence[Range]) -> wgpu.GPUBindGroup:
        """Of the parameters, the shader's own buffers and the status."""
        return self._device.create_bind_group(
            layout=self._layout,
            entries=[
                {"binding": k, "resource": {"buffer": raw, "offset": offset, "size": size}}
                for k, (raw, offset, size) in enumerate(ranges)
            ],
        )
