"""Finds the device that a user names."""

from __future__ import annotations

import os
from typing import TypeAlias

from gpufma.backends.wgpu import forking
from gpufma.placement.device import (
    HOST,
    Device,
    all_devices,
    checked_variant,
    first_usable,
    on_adapter,
    wgpu_backend,
)

DeviceSpec: TypeAlias = Device | str | int | None


def devices() -> list[Device]:
    """The adapters, best first, then the host."""
    return all_devices(checked_variant("auto"))


def get_device(spec: DeviceSpec = None, *, variant: str = "auto") -> Device:
    """The device that `spec` names: "gpu", "host", an index into `devices()`, or part of a name.

    The defaults come from GPUFMA_DEVICE and GPUFMA_VARIANT, or else the best device is returned.
    """
    if isinstance(spec, Device):
        if variant == "auto":
            return spec
        variant, backend = checked_variant(variant), wgpu_backend(spec)
        return spec if backend is None else on_adapter(backend.adapter, variant)
    variant, source = checked_variant(variant), "device"
    if spec is None:
        spec, source = os.environ.get("GPUFMA_DEVICE"), "GPUFMA_DEVICE"
        if not spec:
            return first_usable(all_devices(variant))
    if isinstance(spec, bool) or not (isinstance(spec, str) or hasattr(spec, "__index__")):
        raise TypeError(f"device must be a Device, a name or an index, not {type(spec).__name__}")
    text = str(spec).strip().lower()
    if text == "host":
        return HOST
    forking.refuse_if_inherited()
    found = all_devices(variant)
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
