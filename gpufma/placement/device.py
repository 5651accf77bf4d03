"""`Device`: the user's handle of the host or of an adapter, and the list of all of them."""

from __future__ import annotations

import os
import platform
import threading
from functools import cache
from typing import TYPE_CHECKING, cast

from gpufma.backends.llvm.backend import LlvmBackend
from gpufma.backends.protocol import Backend
from gpufma.backends.wgpu import forking
from gpufma.backends.wgpu.codegen.plans import VARIANTS

# Loading wgpu takes long, and the host does not need it.
if TYPE_CHECKING:
    import wgpu

    from gpufma.backends.wgpu.backend import WgpuBackend
    from gpufma.backends.wgpu.runtime.adapters import Adapter

_lock = threading.RLock()


class Device:
    """Where arithmetic runs. Get one from `get_device` or `devices`.

    `kind` is "gpu", "software" or "host", and `backend` names the graphics interface.
    """

    __module__ = "gpufma"

    name: str
    kind: str
    backend: str | None
    driver: str
    variant: str
    _backend: Backend

    def __new__(cls, name: str, backend: str | None, variant: str) -> Device:
        """The device that was pickled, or else the best one: all give the same bits.

        This must not fail, since a worker that cannot unpickle its task leaves its pool waiting.
        """
        found = [HOST] if backend is None else all_devices(variant)
        found.sort(key=lambda d: (d.name != name, (d.name, d.backend) != (name, backend)))
        return first_usable(found)

    def __reduce__(self) -> tuple[type[Device], tuple[str, str | None, str]]:
        return Device, (self.name, self.backend, self.variant)

    @staticmethod
    def from_wgpu(gpu_device: wgpu.GPUDevice, *, variant: str = "auto") -> Device:
        """Compute on a `wgpu.GPUDevice` of your own, with the features that it was given."""
        forking.refuse_if_inherited()
        from gpufma.backends.wgpu.runtime.adapters import adopt

        with _lock:
            return on_adapter(adopt(gpu_device), checked_variant(variant))

    @property
    def wgpu_device(self) -> wgpu.GPUDevice:
        """The `wgpu.GPUDevice` that holds this device's Arrays."""
        backend = wgpu_backend(self)
        if backend is None:
            raise ValueError("the host has no wgpu device and no buffers; use an adapter")
        return backend.wgpu_device

    def synchronize(self) -> None:
        """Wait for all work on this device. RuntimeError if the driver lost any."""
        self._backend.synchronize()

    def __repr__(self) -> str:
        details = [self.kind, self.backend, self.variant if self.variant != "auto" else None]
        return f"<Device {self.name!r}: {', '.join(filter(None, details))}>"


def _made(runner: Backend, **description: str | None) -> Device:
    device = object.__new__(Device)
    vars(device).update(description, _backend=runner)
    return device


def on_host(runner: Backend) -> Device:
    driver = platform.machine()
    return _made(runner, name="host", kind="host", backend=None, driver=driver, variant="auto")


HOST = on_host(LlvmBackend())


def wgpu_backend(device: Device) -> WgpuBackend | None:
    return None if device.kind == "host" else cast("WgpuBackend", device._backend)


def share_memory(first: Device, second: Device) -> bool:
    """Those that differ only in their variant do, and so use each other's Arrays."""
    return first._backend.memory is second._backend.memory


@cache
def _on_adapter(adapter: Adapter, variant: str) -> Device:
    from gpufma.backends.wgpu.backend import WgpuBackend

    described = {name: getattr(adapter, name) for name in ("name", "kind", "backend", "driver")}
    return _made(WgpuBackend(adapter, variant), variant=variant, **described)


def on_adapter(adapter: Adapter, variant: str) -> Device:
    with _lock:
        return _on_adapter(adapter, variant)


def checked_variant(variant: str) -> str:
    """With GPUFMA_VARIANT in place of "auto", if that is set."""
    source = "variant"
    if variant == "auto":
        variant, source = os.environ.get("GPUFMA_VARIANT") or "auto", "GPUFMA_VARIANT"
    if variant not in ("auto", *VARIANTS):
        raise ValueError(f"unknown {source} {variant!r}; use auto, {', '.join(VARIANTS)}")
    return variant


def all_devices(variant: str) -> list[Device]:
    if forking.inherited:
        return [HOST]
    from gpufma.backends.wgpu.runtime.adapters import adapters

    with _lock:
        return [*(on_adapter(adapter, variant) for adapter in adapters()), HOST]


def first_usable(found: list[Device]) -> Device:
    return next(device for device in found if device._backend.is_usable())
