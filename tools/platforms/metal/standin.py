"""As much of wgpu's API as gpufma uses: an adapter like a Mac's, whose shaders run on the CPU."""

import mmap
from functools import partial
from types import MappingProxyType, SimpleNamespace

import numpy as np
import wgpu

from gpufma.export.naga import NagaError

from .kernel import ClangError, Kernel

_BUFFER_SLOTS = 31


class Adapter:
    info = MappingProxyType(
        {
            "device": "Clang's stand-in for Metal",
            "backend_type": "Metal",
            "adapter_type": "IntegratedGPU",
            "description": "",
            "vendor": "",
        }
    )
    features = frozenset({"shader-f16", "shader-int64", "mappable-primary-buffers"})
    limits = MappingProxyType(
        {
            "max-buffer-size": 1 << 32,
            "max-storage-buffer-binding-size": (1 << 32) - 4,
            "max-storage-buffers-per-shader-stage": _BUFFER_SLOTS,
            "max-compute-workgroups-per-dimension": 65535,
        }
    )

    def __init__(self, clang):
        self.clang = clang
        self.refusals = []
        self.dispatched = set()

    def request_device_sync(self, *, required_features):
        return Device(self, set(required_features))


class Buffer:
    def __init__(self, *, size, usage):
        self.size, self.usage, self.map_state = size, usage, "unmapped"
        # This memory is zeroed and aligned, as a driver's is.
        self._bytes = np.frombuffer(mmap.mmap(-1, size), np.uint8)

    def span(self, offset=0, size=None, state="unmapped"):
        end = self.size if size is None else offset + size
        if end > self.size or self.map_state != state:
            raise wgpu.GPUValidationError(
                f"bytes {offset} to {end} of a buffer of {self.size} that is {self.map_state}"
            )
        return self._bytes[offset:end]

    def write(self, offset, data, state="unmapped"):
        data = np.frombuffer(data, np.uint8)
        self.span(offset, data.size, state)[:] = data

    def map_async(self, mode):
        self.map_state = "mapped"
        return SimpleNamespace(sync_wait=lambda: None)

    def read_mapped(self, offset=0, size=None, *, copy=True):
        return np.array(self.span(offset, size, "mapped"), copy=copy).data

    def write_mapped(self, data, offset=0):
        self.write(offset, data, "mapped")

    def unmap(self):
        self.map_state = "unmapped"

    def destroy(self):
        self.map_state = "destroyed"


class Encoder:
    """It is its own compute pass. A command is a function, which the queue calls."""

    def __init__(self, adapter):
        self._adapter = adapter
        self._commands = []

    def begin_compute_pass(self):
        return self

    def set_pipeline(self, pipeline):
        self._kernel = pipeline

    def set_bind_group(self, index, group, dynamic_offsets=()):
        shifts = dict(zip(group.dynamic, dynamic_offsets, strict=True))
        self._spans = {
            k: partial(bound["buffer"].span, bound["offset"] + shifts.get(k, 0), bound["size"])
            for k, bound in group.resources.items()
        }

    def dispatch_workgroups(self, x, y=1, z=1):
        kernel, spans = self._kernel, self._spans

        def dispatch():
            kernel.run({k: span() for k, span in spans.items()}, (x, y, z))
            self._adapter.dispatched.add(kernel)

        self._commands.append(dispatch)

    def end(self):
        self._kernel = self._spans = None

    def copy_buffer_to_buffer(self, source, start, destination, place, size):
        self._commands.append(lambda: destination.write(place, source.span(start, size)))

    def clear_buffer(self, buffer, offset=0, size=None):
        self._commands.append(lambda: buffer.span(offset, size).fill(0))

    def finish(self):
        return self._commands


class Queue:
    def write_buffer(self, buffer, offset, data):
        buffer.write(offset, data)

    def submit(self, command_buffers):
        for commands in command_buffers:
            for command in commands:
                command()


class Device:
    create_buffer = Buffer

    def __init__(self, adapter, features):
        self.adapter, self.features, self.limits = adapter, features, adapter.limits
        self.queue = Queue()
        self._kernels = {}

    def _refusal(self, reason):
        self.adapter.refusals.append(reason)
        return wgpu.GPUValidationError(reason)

    def create_shader_module(self, *, code):
        if code not in self._kernels:
            try:
                self._kernels[code] = Kernel(self.adapter.clang, code)
            except (NagaError, ClangError) as error:
                raise self._refusal(str(error)) from None
        return self._kernels[code]

    def create_bind_group_layout(self, *, entries):
        return entries

    def create_pipeline_layout(self, *, bind_group_layouts):
        # naga's table of array sizes takes a slot too.
        slots = sum(map(len, bind_group_layouts)) + 1
        if slots > _BUFFER_SLOTS:
            raise self._refusal(f"a pipeline needs {slots} of Metal's {_BUFFER_SLOTS} slots")

    def create_compute_pipeline(self, *, layout, compute):
        return compute["module"]

    def create_bind_group(self, *, layout, entries):
        return SimpleNamespace(
            resources={entry["binding"]: entry["resource"] for entry in entries},
            dynamic=[e["binding"] for e in layout if e["buffer"].get("has_dynamic_offset")],
        )

    def create_command_encoder(self):
        return Encoder(self.adapter)

    def _poll_wait(self):
        """Submitting has already done the work."""
