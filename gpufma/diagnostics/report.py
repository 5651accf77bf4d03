"""`probe`: what each device does to floating-point code, and which variants it therefore gets."""

from __future__ import annotations

import copy
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from gpufma import __version__
from gpufma.array.operations import fma
from gpufma.backends.wgpu.backend import AdapterDevice, exclusive
from gpufma.backends.wgpu.checks import integers
from gpufma.backends.wgpu.codegen.layout import Layout
from gpufma.backends.wgpu.codegen.plans import variants_of
from gpufma.core.types import FORMATS, Format
from gpufma.diagnostics import driver, no_contraction
from gpufma.ir.tracing import trace_function
from gpufma.placement.device import HOST, Device
from gpufma.placement.selection import devices, get_device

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

    devices: list[dict[str, Any]]
    system: dict[str, str]
    advice: str | None

    def to_dict(self) -> dict[str, Any]:
        """What `gpufma probe --json` prints."""
        return copy.deepcopy(vars(self))

    def __str__(self) -> str:
        from gpufma.diagnostics.report_text import as_text

        return as_text(self.to_dict())


def _format_entry(device: AdapterDevice, fmt: Format) -> dict[str, Any]:
    """The variant is that of a real `fma`, after its self-check."""
    verdicts = {name: device.verdict(fmt, name) for name in variants_of(fmt)}
    entry = driver.findings(device.context, fmt)
    entry["variants"] = {name: found.reason for name, found in verdicts.items()}
    program = trace_function(fma, [fmt] * 3).program
    try:
        first = device.compiler.plan(fmt)
        plan = device.checked_plans(program, Layout(("dense",) * 3))[fmt]
    except RuntimeError as error:  # the variant that the user named fails, or every one does
        device.context.catch_up()
        return entry | {"variant": None, "guards": [], "reason": str(error)}
    tried = list(verdicts)[: list(verdicts).index(plan.variant) + 1]
    reason = "; ".join(f"{name} {verdicts[name].reason}" for name in tried)
    if plan != first:
        reason += f"; but an fma in {first.variant} fails its self-check"
    if device.variant != "auto":
        reason = f"{device.variant} was asked for; {reason}"
    return entry | {"variant": plan.variant, "guards": sorted(plan.guards), "reason": reason}


@exclusive
def _examine(device: AdapterDevice, entry: dict[str, Any]) -> None:
    """Fill `entry` step by step, so that it keeps what was found before a failure."""
    widths = (32, 64) if "shader-int64" in device.adapter.features else (32,)
    entry["integers"] = {
        f"u{width}": {
            text: integers.faults(device.context, width).get(text, "right")
            for text in integers.TABLES[width]
        }
        for width in widths
    }
    for name, fmt in FORMATS.items():
        entry["formats"][name] = _format_entry(device, fmt)
    entry["loads"] = "u64" if device.compiler.int64 else "u32"
    entry["u64_fault"] = device.compiler.int64_fault
    entry["loop_limit"] = driver.loop_limit(device.context)
    entry["no_contraction"] = no_contraction.findings(device)


def _device_entry(device: Device) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "name": device.name,
        "backend": device.backend,
        "driver": device.driver,
        "kind": device.kind,
        "formats": {},
    }
    if not isinstance(device, AdapterDevice):
        unprobed = dict.fromkeys(driver.FINDINGS) | {
            "variant": "host",
            "reason": "NumPy computes it",
        }
        return entry | {"formats": dict.fromkeys(FORMATS, unprobed)}
    adapter = device.adapter
    entry |= {"info": adapter.info, "features": sorted(adapter.features), "limits": adapter.limits}
    try:
        _examine(device, entry)
    except Exception as error:  # whatever one driver does, the others are still reported
        entry["error"] = f"{type(error).__name__}: {error}"
    return entry


def probe(device: Device | str | int | Sequence[Device] | None = None) -> Report:
    """Run canaries on a device, by default the one that `get_device` gives, or on several."""
    chosen = device if isinstance(device, list | tuple) else [get_device(device)]  # type: ignore[arg-type]
    advice = None
    if list(chosen) == [HOST] and devices() == [HOST]:
        how = _HOW_TO_GET_AN_ADAPTER.get(sys.platform, "Install a Vulkan driver.")
        advice = f"No adapter was found, so the host is in use; it gives the same bits. {how}"
    system = {"os": platform.platform(), "python": platform.python_version(), "gpufma": __version__}
    system |= {name: version(name) for name in ("wgpu", "numpy", "ml_dtypes")}
    return Report([_device_entry(one) for one in chosen], system, advice)
