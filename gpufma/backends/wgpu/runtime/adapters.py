"""Finds the adapters, once for each process."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

import wgpu

from gpufma.backends.memory import Buffer, Resident
from gpufma.backends.wgpu.runtime.context import MAX_ELEMENTS, Context
from gpufma.core.blocks import Shape
from gpufma.core.types import Type

_TYPE_ORDER = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
# Lets a shader use mapped memory, which pays only where the adapter has no memory of its own.
_UNIFIED = "mappable-primary-buffers"
_FLOAT_FEATURES = {"shader-f16", "shader-f64", "shader-int64"}

_by_device: dict[wgpu.GPUDevice, Adapter] = {}


class Adapter:
    """A `GPUAdapter`, and the context that is opened on it at first use."""

    def __init__(self, raw: wgpu.GPUAdapter, device: wgpu.GPUDevice | None = None) -> None:
        self._raw = raw
        self._lock = threading.Lock()
        self._opens: bool | None = None
        self._context = None if device is None else Context(device, unified=False)
        self.info: dict[str, Any] = dict(raw.info)
        self.name: str = self.info["device"]
        self.backend: str = self.info["backend_type"]
        self.driver: str = self.info["description"] or self.info["vendor"]
        self.kind = "software" if self.info["adapter_type"] == "CPU" else "gpu"
        self.features = frozenset((device or raw).features)
        self.limits: dict[str, int] = dict((device or raw).limits)

    @property
    def context(self) -> Context:
        if self._context is None:
            with self._lock:
                self._context = self._context or self._open()
        return self._context

    def opens(self) -> bool:
        """It is tried only once."""
        if self._opens is None:
            try:
                self._opens = self.context is not None
            except RuntimeError:
                self._opens = False
        return self._opens

    def _open(self) -> Context:
        unified = (
            self.info["adapter_type"] in ("CPU", "IntegratedGPU") and _UNIFIED in self.features
        )
        features = self.features & _FLOAT_FEATURES | ({_UNIFIED} if unified else set())
        device = self._raw.request_device_sync(required_features=list(features))
        _by_device[device] = self
        return Context(device, unified)

    def rank(self) -> tuple[int, bool]:
        kind = self.info["adapter_type"]
        return _TYPE_ORDER.index(
            kind if kind in _TYPE_ORDER else "Unknown"
        ), self.backend == "OpenGL"


@contextlib.contextmanager
def quiet_drivers() -> Iterator[None]:
    """Mesa looks for a Wayland display, and prints errors if no variable says where to look."""
    with contextlib.ExitStack() as restore:
        if sys.platform == "linux" and not {"XDG_RUNTIME_DIR", "WAYLAND_DISPLAY"} & set(os.environ):
            os.environ["WAYLAND_DISPLAY"] = os.devnull
            restore.callback(os.environ.pop, "WAYLAND_DISPLAY", None)
        yield


@cache
def adapters() -> list[Adapter]:
    """Best first."""
    with quiet_drivers():
        return sorted(map(Adapter, wgpu.gpu.enumerate_adapters_sync()), key=Adapter.rank)


def adopt(device: object) -> Adapter:
    """The adapter behind a user's own `GPUDevice`."""
    if not isinstance(device, wgpu.GPUDevice):
        raise TypeError(f"expected a wgpu GPUDevice, not {type(device).__name__}")
    if device not in _by_device:
        _by_device[device] = Adapter(device.adapter, device)
    return _by_device[device]


def wrap(buffer: object, shape: Shape, element: Type) -> tuple[Resident, wgpu.GPUDevice]:
    """A user's own `GPUBuffer` as an array, and the `GPUDevice` that it belongs to."""
    if not isinstance(buffer, wgpu.GPUBuffer):
        raise TypeError(f"expected a wgpu GPUBuffer, not {type(buffer).__name__}")
    if not buffer.usage & wgpu.BufferUsage.STORAGE:
        raise ValueError("the buffer must be created with wgpu.BufferUsage.STORAGE")
    array = Resident(Buffer(buffer, foreign=True), shape, element)
    if array.nbytes + 3 & ~3 > buffer.size or array.size > MAX_ELEMENTS:
        raise ValueError(
            f"shape {shape} of {element} takes {array.nbytes + 3 & ~3} bytes, "
            f"and the buffer has {buffer.size}"
        )
    return array, buffer._device
