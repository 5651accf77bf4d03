"""One open device: its lock, its memory and the commands that wait to be submitted."""

from __future__ import annotations

import array
import atexit
import contextlib
import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import wgpu

from gpufma.backends.memory import Buffer, Resident, Window, padded
from gpufma.backends.wgpu import forking
from gpufma.backends.wgpu.codegen.map_shader import FXC_LIMITS, USUAL_LIMITS
from gpufma.backends.wgpu.codegen.templates import METAL_STORAGE_BUFFERS, WORKGROUP_SIZE, Shader
from gpufma.backends.wgpu.runtime import budget
from gpufma.backends.wgpu.runtime.errors import AdapterLost, ShaderFault, summary
from gpufma.backends.wgpu.runtime.pipeline import Pipeline
from gpufma.backends.wgpu.runtime.pool import Pool
from gpufma.backends.wgpu.runtime.submission import (
    PARAMETER_BYTES,
    Clear,
    Command,
    Copy,
    Dispatch,
    Queue,
)
from gpufma.backends.wgpu.runtime.worker import Worker
from gpufma.core.blocks import Shape
from gpufma.core.caching import SizedCache
from gpufma.core.types import Type

Result = TypeVar("Result")

MAX_ELEMENTS = (1 << 32) - (1 << 16)  # shaders index with u32

_COMPILED_BYTES = 1 << 28
_SUBMIT_WORK = 1 << 28
_SUBMIT_COMMANDS = 256
_SUBMISSIONS_IN_FLIGHT = 32
# Seconds. Metal may never answer after killing work; a software renderer may simply be slow.
_GPU_PATIENCE = 120
# Binding a buffer is how wgpu tells, without aborting, whether it can still be used.
_TOUCH = Shader("@compute @workgroup_size(1) fn main() {}", ("unused",), (False,))


class Context:
    """Use it under `lock`, after `catch_up`. Small commands are gathered and submitted together.

    An interrupt may come between any two steps, so a command is recorded in one, and only the
    worker takes commands away.
    """

    def __init__(self, device: wgpu.GPUDevice, unified: bool) -> None:
        self.device = device
        self.unified = unified
        self.lock = threading.RLock()
        self.lost: str | None = None  # the reason
        info, limits = device.adapter.info, device.limits
        self.name: str = info["device"]
        self._patience = math.inf if info["adapter_type"] == "CPU" else _GPU_PATIENCE
        self.max_work = budget.max_work(discrete=info["adapter_type"] == "DiscreteGPU")
        self.max_binding: int = min(limits["max-storage-buffer-binding-size"], 1 << 30) & ~4095
        buffers: int = limits["max-storage-buffers-per-shader-stage"]
        if info["backend_type"] == "Metal":
            buffers = min(buffers, METAL_STORAGE_BUFFERS)  # one more would lose the device
        self.max_bindings = buffers - 1  # beside the status word
        # With DXC, which wgpu prefers if it finds it, the adapter has 64-bit integers.
        fxc = info["backend_type"] == "D3D12" and "shader-int64" not in device.adapter.features
        self.code_limits = FXC_LIMITS if fxc else USUAL_LIMITS
        self.max_invocations: int = WORKGROUP_SIZE * min(
            limits["max-compute-workgroups-per-dimension"], 65535
        )
        self.pool = Pool(limits["max-buffer-size"], self._create_buffer, self._settle)
        self.idle_stages: list[Buffer] = []
        self.compiled = SizedCache[object](_COMPILED_BYTES, on_drop=self.forget)
        self._commands: list[Command] = []
        self._parameter_bytes = 0
        self._work = 0
        self._worker = Worker()
        self._queue = self._essential(lambda: Queue(device))
        # Never finalised: releasing a device hangs in a forked child, and races at shutdown.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        atexit.register(self._finish)

    def _lose(self, reason: str) -> AdapterLost:
        self.lost = self.lost or reason
        return AdapterLost(
            f"the adapter {self.name} was lost, and its Arrays with it: {self.lost}. "
            "Use device='host', or start a new process"
        )

    def _essential(self, function: Callable[[], Result]) -> Result:
        """Run, on the worker, a step without which the results of earlier calls are unknown."""

        def step() -> Result:
            try:
                return function()
            except Exception as error:  # noted here, since the caller may have been interrupted
                raise self._lose(summary(error)) from error

        try:
            return self._worker.run(step, self._patience)
        except TimeoutError as error:
            raise self._lose(str(error)) from None

    def _refusable(self, function: Callable[[], Result]) -> Result:
        """Run, on the worker, a step whose GPUError leaves the device as it was, or else lost."""
        try:
            return self._worker.run(function)
        except wgpu.GPUError as error:
            self.check_alive(error)
            raise

    def check_alive(self, cause: BaseException | None = None) -> None:
        """Ask the driver."""
        if not self._queue.is_alive():
            raise self._lose("it was destroyed, reset or unplugged") from cause

    def catch_up(self) -> None:
        """Wait for what an interrupted call left running, and refuse a lost device."""
        if self._worker.behind and not self.lost:
            self._essential(lambda: None)
        if self.lost:
            raise self._lose(self.lost)

    def _finish(self) -> None:
        """Drivers crash if the process ends under their running work."""
        if not forking.inherited and self.lock.acquire(blocking=False):
            with contextlib.suppress(AdapterLost):
                self.catch_up()
                if self._queue.in_flight:
                    self._essential(self._queue.wait)
            self.lock.release()

    def _create_buffer(self, size: int, usage: int) -> wgpu.GPUBuffer:
        try:
            return self._refusable(lambda: self.device.create_buffer(size=size, usage=usage))
        except wgpu.GPUError as error:  # the request is valid, so memory is the only cause
            raise MemoryError(f"the adapter has no room for {size:,} more bytes") from error

    def empty(self, shape: Shape, element: Type) -> Resident:
        size = math.prod(shape)
        if size > MAX_ELEMENTS:
            raise MemoryError(
                f"an Array on an adapter has at most {MAX_ELEMENTS:,} elements, not {size:,}; "
                "pass NumPy arrays, which stream through in chunks"
            )
        return Resident(self.pool.allocate(size * element.itemsize), shape, element)

    def share(self, buffer: Buffer) -> None:
        """Give a buffer up to the user for good, with all earlier work on it submitted."""
        self.flush()
        if not buffer.shared:
            self.forget(buffer)
            self.pool.share(buffer)

    def forget(self, buffer: Buffer | None = None) -> None:
        """Let go of `buffer`, or of every buffer and pipeline that was dropped."""
        self._worker.run(lambda: self._queue.forget(buffer and buffer.raw))

    def compile(self, shader: Shader) -> Pipeline:
        if len(shader.writable) > self.max_bindings:
            raise ValueError(
                f"this kernel needs {len(shader.writable)} storage buffers, and the adapter has "
                f"{self.max_bindings} to spare (max-storage-buffers-per-shader-stage); pass fewer "
                "arrays, split the kernel, or use device='host'"
            )
        try:
            return self._refusable(lambda: Pipeline(self.device, shader))
        except wgpu.GPUError as error:
            raise ShaderFault(f"does not compile ({summary(error)})") from error

    @cached_property
    def _touch(self) -> Pipeline:
        return self.compile(_TOUCH)

    def dispatch(
        self,
        pipeline: Pipeline,
        parameters: Sequence[int],
        windows: Sequence[Window],
        invocations: int,
        instructions: int,
    ) -> None:
        """Parameters are u32. A buffer in several windows is writable in all or in none.

        `instructions` is the most that one invocation takes.
        """
        words = array.array("I", parameters).tobytes()
        size = padded(len(words))
        if self._parameter_bytes + size > PARAMETER_BYTES:
            self.flush()
        self._parameter_bytes += size
        shared = self._check_shared([window[0] for window in windows])
        ranges = tuple([(buffer.raw, offset, length) for buffer, offset, length in windows])
        workgroups = -(-invocations // WORKGROUP_SIZE)
        command = Dispatch(pipeline, ranges, words.ljust(size, b"\0"), workgroups, shared)
        self._record(command, budget.of_dispatch(invocations, instructions), shared)

    def _check_shared(self, buffers: Sequence[Buffer]) -> bool:
        """Whether the user can reach one of them. Submitting a mapped or destroyed one aborts."""
        shared = [buffer.raw for buffer in buffers if buffer.shared]
        if not shared:
            return False
        if any(raw.map_state != "unmapped" for raw in shared):
            raise ValueError("this Array's GPUBuffer is mapped; unmap it before using the Array")
        touch = self._touch
        try:
            self._refusable(lambda: all(self._queue.bind(touch, [(raw, 0, 4)]) for raw in shared))
        except wgpu.GPUError as error:
            raise ValueError(
                "this Array's GPUBuffer was destroyed, or belongs to another GPUDevice"
            ) from error
        return True

    def copy(self, source: Buffer, start: int, destination: Buffer, place: int, size: int) -> None:
        """Between two different buffers, in multiples of 4 bytes."""
        shared, step = self._check_shared([source, destination]), self.max_work // budget.BYTE
        for done in range(0, size, step):
            count = min(step, size - done)
            command = Copy(source.raw, start + done, destination.raw, place + done, count)
            self._record(command, budget.BYTE * count, shared)

    def copy_run(self, source: Resident, target: Resident) -> None:
        """Between contiguous arrays that start on a word. The last word is copied whole."""
        start, place = (x.offset * x.itemsize for x in (source, target))
        self.copy(source.buffer, start, target.buffer, place, source.nbytes + 3 & ~3)

    def clear(self, array: Resident) -> None:
        """Zero an array that came from `empty`."""
        size = padded(array.nbytes)
        self._record(Clear(array.buffer.raw, 0, size), budget.BYTE * size, False)

    def _record(self, command: Command, work: int, shared: bool) -> None:
        self._work += work
        self._commands.append(command)
        # The user's own submissions must come after ours, so nothing of theirs is held back.
        if shared or self._work >= _SUBMIT_WORK or len(self._commands) >= _SUBMIT_COMMANDS:
            self.flush()

    def _submit(self) -> None:
        if self._commands:
            if self._queue.in_flight >= _SUBMISSIONS_IN_FLIGHT:
                self._queue.wait()
            self._queue.submit(self._commands)
            self._commands, self._parameter_bytes, self._work = [], 0, 0

    def flush(self) -> None:
        if self._commands:
            self._essential(self._submit)

    def synchronize(self, to_map: Sequence[Buffer] = ()) -> None:
        """Finish all work, check that it ran, and map staging buffers."""

        def finish() -> None:
            self._submit()
            self._queue.wait([stage.raw for stage in to_map])

        self._essential(finish)

    def take_signals(self, wanted: int) -> int:
        """Those of the `wanted` bits that had arrived at the last wait. Each is given once."""
        found = self._queue.signals & wanted
        self._queue.signals ^= found
        return found

    def _settle(self) -> None:
        self.synchronize()
        self.forget()
