"""One open device: its lock, its memory and its queue of commands."""

from __future__ import annotations

import array
import atexit
import ctypes
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import wgpu

from gpufma.codegen.templates import WORKGROUP_SIZE, Shader
from gpufma.formats import Shape, Type
from gpufma.runtime import forking
from gpufma.runtime.pool import Pool
from gpufma.runtime.resident import Buffer, Resident, Window, padded

# Rough instruction counts. A submission stays far below the 2 s after which Windows resets a GPU.
MAX_WORK = 1 << 35
_SUBMIT_WORK = 1 << 23
_SUBMIT_COMMANDS = 64
_SUBMISSIONS_IN_FLIGHT = 32
_PARAMETER_BYTES = 1 << 17
_BIND_GROUPS = 1024
MAX_ELEMENTS = (1 << 32) - (1 << 16)  # shaders index with u32

DriverError = wgpu.GPUError


class Pipeline:
    def __init__(self, device: Any, shader: Shader) -> None:
        self.parameter_bytes = 4 * len(shader.parameters) + 15 & ~15
        kinds: list[dict[str, Any]] = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [{"type": "storage" if w else "read-only-storage"} for w in shader.writable]
        self.layout = device.create_bind_group_layout(
            entries=[
                {"binding": k, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": kind}
                for k, kind in enumerate(kinds)
            ]
        )
        self.raw = device.create_compute_pipeline(
            layout=device.create_pipeline_layout(bind_group_layouts=[self.layout]),
            compute={
                "module": device.create_shader_module(code=shader.source),
                "entry_point": "main",
            },
        )


class _Dispatch(NamedTuple):
    pipeline: Any
    bind_group: Any
    parameter_offset: int
    workgroups: int


class Context:
    """Use it inside `with context:`. Small commands are gathered and submitted together."""

    def __init__(self, device: Any, unified: bool) -> None:
        self.device = device
        self.unified = unified
        limits = device.limits
        self.max_binding: int = min(limits["max-storage-buffer-binding-size"], 1 << 30) & ~4095
        self.max_bindings: int = limits["max-storage-buffers-per-shader-stage"]
        self.max_invocations: int = WORKGROUP_SIZE * min(
            limits["max-compute-workgroups-per-dimension"], 65535
        )
        self.pool = Pool(device, self._settle)
        self.idle_stages: list[Any] = []
        self._lock = threading.RLock()
        self._pipelines: dict[Shader, Pipeline] = {}
        self._bind_groups: dict[tuple[Any, ...], Any] = {}
        self._commands: list[_Dispatch | tuple[Any, ...]] = []
        self._parameters = bytearray()
        self._parameter_buffer = device.create_buffer(
            size=_PARAMETER_BYTES, usage=wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
        )
        self._work = 0
        self._in_flight = 0
        # Never finalised: releasing a device hangs in a forked child, and races at shutdown.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        atexit.register(self._finish)

    def __enter__(self) -> Context:
        forking.refuse_if_inherited()
        self._lock.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def _finish(self) -> None:
        if not forking.inherited and self._in_flight and self._lock.acquire(blocking=False):
            self._wait()
            self._lock.release()

    def empty(self, shape: Shape, element: Type) -> Resident:
        size = math.prod(shape)
        if size > MAX_ELEMENTS:
            raise MemoryError(
                f"an Array on an adapter has at most {MAX_ELEMENTS:,} elements, not {size:,}; "
                "pass NumPy arrays, which stream through in chunks"
            )
        return Resident(self.pool.allocate(size * element.itemsize), shape, element)

    def compile(self, shader: Shader) -> Pipeline:
        if len(shader.writable) > self.max_bindings:
            raise ValueError(
                f"this kernel needs {len(shader.writable)} storage buffers, and the adapter binds "
                f"at most {self.max_bindings} (max-storage-buffers-per-shader-stage); pass fewer "
                "arrays, split the kernel, or use device='host'"
            )
        return Pipeline(self.device, shader)

    def pipeline(self, shader: Shader) -> Pipeline:
        """As `compile`, for the few shaders that are worth keeping for good."""
        if shader not in self._pipelines:
            self._pipelines[shader] = self.compile(shader)
        return self._pipelines[shader]

    def dispatch(
        self,
        pipeline: Pipeline,
        parameters: Sequence[int],
        windows: Sequence[Window],
        invocations: int,
        work: int,
    ) -> None:
        """Parameters are u32. A buffer in several windows is writable in all or in none."""
        if len(self._parameters) + pipeline.parameter_bytes > _PARAMETER_BYTES:
            self.flush()
        key = (pipeline, *[(buffer.raw, offset, size) for buffer, offset, size in windows])
        shared = self._check_shared([window[0] for window in windows])
        group = None if shared else self._bind_groups.get(key)
        if group is None:
            group = self._bind(pipeline, key[1:])
            if len(self._bind_groups) >= _BIND_GROUPS:
                self._bind_groups.clear()
            if not shared:
                self._bind_groups[key] = group
        offset = len(self._parameters)
        words = array.array("I", parameters).tobytes()
        self._parameters += words.ljust(padded(len(words)), b"\0")
        workgroups = -(-invocations // WORKGROUP_SIZE)
        self._record(_Dispatch(pipeline.raw, group, offset, workgroups), work, shared)

    def _bind(self, pipeline: Pipeline, ranges: Sequence[Any]) -> Any:
        ranges = [(self._parameter_buffer, 0, pipeline.parameter_bytes), *ranges]
        return self.device.create_bind_group(
            layout=pipeline.layout,
            entries=[
                {"binding": k, "resource": {"buffer": raw, "offset": offset, "size": size}}
                for k, (raw, offset, size) in enumerate(ranges)
            ],
        )

    def _check_shared(self, buffers: Sequence[Buffer]) -> bool:
        """Whether the user can reach one of them. Submitting a mapped or destroyed one aborts."""
        shared = [buffer.raw for buffer in buffers if buffer.shared]
        for raw in shared:
            if raw.map_state != "unmapped":
                raise ValueError(
                    "this Array's GPUBuffer is mapped; unmap it before using the Array"
                )
            try:
                self._bind(self.pipeline(_TOUCH), [(raw, 0, 4)])
            except DriverError as error:
                raise ValueError(
                    "this Array's GPUBuffer was destroyed, or belongs to another GPUDevice"
                ) from error
        return bool(shared)

    def copy(self, source: Buffer, start: int, destination: Buffer, place: int, size: int) -> None:
        """Between two different buffers, in multiples of 4 bytes."""
        shared = self._check_shared([source, destination])
        command = ("copy_buffer_to_buffer", source.raw, start, destination.raw, place, size)
        self._record(command, 8 * size, shared)

    def clear(self, array: Resident) -> None:
        """Zero an array that is not shared."""
        size = padded(array.nbytes)
        self._record(("clear_buffer", array.buffer.raw, array.offset, size), 8 * size, False)

    def _record(self, command: tuple[Any, ...], work: int, shared: bool) -> None:
        self._commands.append(command)
        self._work += work
        # The user's own submissions must come after ours, so nothing of theirs is held back.
        if shared or self._work >= _SUBMIT_WORK or len(self._commands) >= _SUBMIT_COMMANDS:
            self.flush()

    def flush(self) -> None:
        if not self._commands:
            return
        if self._in_flight >= _SUBMISSIONS_IN_FLIGHT:
            self._wait()
        encoder = self.device.create_command_encoder()
        compute = pipeline = None
        for command in self._commands:
            if isinstance(command, _Dispatch):
                compute = compute or encoder.begin_compute_pass()
                if command.pipeline is not pipeline:
                    pipeline = command.pipeline
                    compute.set_pipeline(pipeline)
                compute.set_bind_group(0, command.bind_group, (command.parameter_offset,))
                compute.dispatch_workgroups(command.workgroups)
            else:
                if compute is not None:
                    compute.end()
                compute = pipeline = None
                getattr(encoder, command[0])(*command[1:])
        if compute is not None:
            compute.end()
        if self._parameters:
            self.device.queue.write_buffer(self._parameter_buffer, 0, bytes(self._parameters))
        # Until here an interrupt loses nothing: the commands are simply encoded again.
        finished = encoder.finish()
        self._commands, self._parameters, self._work = [], bytearray(), 0
        self._in_flight += 1
        self.device.queue.submit([finished])

    def _wait(self) -> None:
        # The public way to wait hands over to a polling thread, which triples the latency.
        self.device._poll_wait()
        self._in_flight = 0

    def synchronize(self) -> None:
        self.flush()
        self._wait()

    def _settle(self) -> None:
        self.synchronize()
        self._bind_groups.clear()


# Binding a buffer is how wgpu tells, without aborting, whether it can still be used.
_TOUCH = Shader("@compute @workgroup_size(1) fn main() {}", ("unused",), (False,))
