"""Which device runs a call."""

from __future__ import annotations

import os
import threading
from functools import cache
from typing import Any

from gpufma.backends.wgpu import forking
from gpufma.backends.wgpu.codegen.plans import VARIANTS
from gpufma.placement.device import HOST, Device

_lock = threading.RLock()


@cache
def _device(adapter: Any, variant: str) -> Device:
    from gpufma.backends.wgpu.backend import AdapterDevice

    return AdapterDevice(adapter, variant)


def _checked(variant: str) -> str:
    source = "variant"
    if variant == "auto":
        variant, source = os.environ.get("GPUFMA_VARIANT") or "auto", "GPUFMA_VARIANT"
    if variant not in ("auto", *VARIANTS):
        raise ValueError(f"unknown {source} {variant!r}; use auto, {', '.join(VARIANTS)}")
    return variant


def _devices(variant: str) -> list[Device]:
    if forking.inherited:
        return [HOST]
    from gpufma.backends.wgpu.runtime.adapters import adapters

    with _lock:
        return [*(_device(adapter, variant) for adapter in adapters()), HOST]


def devices() -> list[Device]:
    """The adapters, best first, then the host."""
    return _devices(_checked("auto"))


def adopted(gpu_device: Any, variant: str) -> Device:
    forking.refuse_if_inherited()
    from gpufma.backends.wgpu.runtime.adapters import adopt

    with _lock:
        return _device(adopt(gpu_device), _checked(variant))


def reopen(name: str, backend: str | None, variant: str) -> Device:
    """The device that was pickled, or else the best one: all give the same bits.

    This must not fail, since a worker that cannot unpickle its task leaves its pool waiting.
    """
    found = [HOST] if backend is None else _devices(variant)
    alike = sorted(found, key=lambda d: (d.name != name, (d.name, d.backend) != (name, backend)))
    return _first_usable(alike)


def _first_usable(found: list[Device]) -> Device:
    return next(device for device in found if device.is_usable())


def get_device(spec: Device | str | int | None = None, *, variant: str = "auto") -> Device:
    """The device that `spec` names: "gpu", "host", an index into `devices()`, or part of a name.

    The defaults come from GPUFMA_DEVICE and GPUFMA_VARIANT, or else the best device is returned.
    """
    if isinstance(spec, Device):
        if variant == "auto":
            return spec
        variant = _checked(variant)
        with _lock:
            return spec if spec is HOST else _device(spec.memory, variant)
    variant, source = _checked(variant), "device"
    if spec is None:
        spec, source = os.environ.get("GPUFMA_DEVICE"), "GPUFMA_DEVICE"
        if not spec:
            return _first_usable(_devices(variant))
    if isinstance(spec, bool) or not (isinstance(spec, str) or hasattr(spec, "__index__")):
        raise TypeError(f"device must be a Device, a name or an index, not {type(spec).__name__}")
    text = str(spec).strip().lower()
    if text == "host":
        return HOST
    forking.refuse_if_inherited()
    found = _devices(variant)
    for index, device in enumerate(found):
        if _matches(text, index, device):
            return device
    listing = "; ".join(
        f"{k}: {d.name} ({d.backend or d.driver}, {d.kind})" for k, d in enumerate(found)
    )
    raise ValueError(
        f"no device matches {source}={spec!r}; use 'host', 'gpu', an index or part of a name. "
        f"This machine has {listing}"
    )


def _matches(text: str, index: int, device: Device) -> bool:
    if text in ("gpu", "software"):
        return device.kind == text
    # Longer numbers are model names, such as 4090.
    if text.lstrip("-").isdecimal() and len(text) < 3:
        return int(text) == index
    return bool(text) and text in f"{device.name} {device.backend or ''}".lower()
