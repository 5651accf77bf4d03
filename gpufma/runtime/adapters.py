"""Finds the adapters, once for each process."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

import wgpu

from gpufma.runtime.context import Context

_TYPE_ORDER = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
# Lets a shader use mapped memory, which pays only where the adapter has no memory of its own.
_UNIFIED = "mappable-primary-buffers"
_FLOAT_FEATURES = {"shader-f16", "shader-f64", "shader-int64"}

WGPU_VERSION = wgpu.__version__


class Adapter:
    """A `GPUAdapter`, and the context that is opened on it at first use."""

    def __init__(self, raw: Any, device: Any = None) -> None:
        self._raw = raw
        self._lock = threading.Lock()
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

    def _open(self) -> Context:
        unified = (
            self.info["adapter_type"] in ("CPU", "IntegratedGPU") and _UNIFIED in self.features
        )
        features = self.features & _FLOAT_FEATURES | ({_UNIFIED} if unified else set())
        return Context(self._raw.request_device_sync(required_features=list(features)), unified)

    def rank(self) -> tuple[int, bool]:
        kind = self.info["adapter_type"]
        return _TYPE_ORDER.index(
            kind if kind in _TYPE_ORDER else "Unknown"
        ), self.backend == "OpenGL"


@cache
def adapters() -> list[Adapter]:
    """Best first."""
    return sorted(map(Adapter, wgpu.gpu.enumerate_adapters_sync()), key=Adapter.rank)


@cache
def adopt(device: Any) -> Adapter:
    """The adapter behind a user's own `GPUDevice`."""
    if not isinstance(device, wgpu.GPUDevice):
        raise TypeError(f"expected a wgpu GPUDevice, not {type(device).__name__}")
    return Adapter(device.adapter, device)
