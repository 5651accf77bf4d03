"""`probe`: what each device does to floating-point code, and which variants it therefore gets."""

from __future__ import annotations

import copy
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeAlias, cast

from gpufma.backends.llvm.backend import LlvmBackend
from gpufma.backends.wgpu.backend import WgpuBackend, exclusive
from gpufma.backends.wgpu.checks import integers
from gpufma.backends.wgpu.codegen.layout import Access, Layout
from gpufma.backends.wgpu.codegen.plans import variants_of
from gpufma.core.types import FORMATS, Format
from gpufma.core.version import __version__
from gpufma.diagnostics import driver, host, no_contraction
from gpufma.ir.tracing import program_of
from gpufma.ops.arithmetic import FMA
from gpufma.placement.device import HOST, Device, wgpu_backend
from gpufma.placement.selection import DeviceSpec, devices, get_device

# An object of the report's JSON. docs/devices.md lists its keys.
Entry: TypeAlias = dict[str, Any]

_HOW_TO_GET_AN_ADAPTER = {
    "linux": "Install your GPU's Vulkan driver, or Mesa's software one: "
    "`sudo apt install mesa-vulkan-drivers libvulkan1` on Debian and Ubuntu, "
    "`sudo dnf install mesa-vulkan-drivers` on Fedora.",
    "darwin": "Metal comes with macOS; a virtual machine needs GPU acceleration turned on.",
    "win32": "Install your GPU's driver with DirectX 12 or Vulkan support.",
}


@dataclass(frozen=True)
class Report:
    """The probe's findings. Printing it shows what `gpufma probe` does."""

    devices: list[Entry]
    system: dict[str, str]
    advice: str | None

    def to_dict(self) -> Entry:
        """What `gpufma probe --json` prints."""
        return copy.deepcopy(vars(self))

    def __str__(self) -> str:
        from gpufma.diagnostics.report_text import as_text  # rich is slow to load

        return as_text(self.to_dict())


def _format_entry(backend: WgpuBackend, fmt: Format) -> Entry:
    """The variant is that of a real `fma`, after its self-check."""
    verdicts = {name: backend.verdict(fmt, name) for name in variants_of(fmt)}
    entry: Entry = driver.findings(backend.context, fmt)
    entry["variants"] = {name: found.reason for name, found in verdicts.items()}
    program = program_of(FMA, [fmt] * 3)
    try:
        first = backend.compiler.plan(fmt)
        plan = backend.checked_plans(program, Layout((Access.DENSE,) * 3))[fmt]
    except RuntimeError as error:  # the variant that the user named fails, or every one does
        backend.context.catch_up()
        return entry | {"variant": None, "guards": [], "reason": str(error)}
    tried = list(verdicts)[: list(verdicts).index(plan.variant) + 1]
    reason = "; ".join(f"{name} {verdicts[name].reason}" for name in tried)
    if plan != first:
        reason += f"; but an fma in {first.variant} fails its self-check"
    if backend.variant != "auto":
        reason = f"{backend.variant} was asked for; {reason}"
    return entry | {"variant": plan.variant, "guards": sorted(plan.guards), "reason": reason}


@exclusive
def _examine(backend: WgpuBackend, entry: Entry) -> None:
    """Fill `entry` step by step, so that it keeps what was found before a failure."""
    widths = (32, 64) if "shader-int64" in backend.adapter.features else (32,)
    entry["integers"] = {
        f"u{width}": {
            text: integers.faults(backend.context, width).get(text, "right")
            for text in integers.TABLES[width]
        }
        for width in widths
    }
    for name, fmt in FORMATS.items():
        entry["formats"][name] = _format_entry(backend, fmt)
    entry["loads"] = "u64" if backend.compiler.int64 else "u32"
    entry["u64_fault"] = backend.compiler.int64_fault
    entry["loop_limit"] = driver.loop_limit(backend.context)
    entry["no_contraction"] = no_contraction.findings(backend)


def _device_entry(device: Device) -> Entry:
    entry: Entry = {
        "name": device.name,
        "backend": device.backend,
        "driver": device.driver,
        "kind": device.kind,
        "formats": {},
    }
    backend = wgpu_backend(device)
    if backend is None:
        own, unprobed = cast(LlvmBackend, device._backend), dict.fromkeys(driver.FINDINGS)
        formats = {name: unprobed | host.choice(own, fmt) for name, fmt in FORMATS.items()}
        return entry | {"formats": formats, "processor": host.processor(own)}
    adapter = backend.adapter
    entry |= {"info": adapter.info, "features": sorted(adapter.features), "limits": adapter.limits}
    try:
        _examine(backend, entry)
    except Exception as error:  # whatever one driver does, the others are still reported
        entry["error"] = f"{type(error).__name__}: {error}"
    return entry


def probe(device: DeviceSpec | Sequence[Device] = None) -> Report:
    """Run canaries on a device, by default the one that `get_device` gives, or on several."""
    chosen = (
        device
        if isinstance(device, Sequence) and not isinstance(device, str)
        else [get_device(device)]
    )
    advice = None
    if list(chosen) == [HOST] and devices() == [HOST]:
        how = _HOW_TO_GET_AN_ADAPTER.get(sys.platform, "Install a Vulkan driver.")
        advice = f"No adapter was found, so the host is in use; it gives the same bits. {how}"
    system = {"os": platform.platform(), "python": platform.python_version(), "gpufma": __version__}
    system |= {name: version(name) for name in ("wgpu", "numpy", "ml_dtypes")}
    return Report([_device_entry(one) for one in chosen], system, advice)
