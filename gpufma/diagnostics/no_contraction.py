"""Whether `NoContraction` reaches a driver, through wgpu and straight on Vulkan."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from gpufma.backends.wgpu.backend import AdapterDevice
from gpufma.backends.wgpu.codegen.templates import SHADERS, Shader
from gpufma.core.types import FLOAT32, Bits
from gpufma.diagnostics.driver import run_shader
from gpufma.export.spirv import remove_no_contraction

CANARY = SHADERS / "no_contraction.spv"

# 1 + 2**-30 rounds to 1, so the error term is the whole second operand.
_OPERANDS = np.array([[1.0], [2.0**-30]], np.float32).view(np.uint32)


def _two_sum(run: Callable[[bytes], Bits]) -> dict[str, bool]:
    decorated = CANARY.read_bytes()
    modules = {"plain": remove_no_contraction(decorated), "decorated": decorated}
    return {name: bool(run(module) == _OPERANDS[1]) for name, module in modules.items()}


def _on_vulkan(device: AdapterDevice) -> tuple[dict[str, bool] | None, str]:
    if device.backend != "Vulkan":
        return None, "this is no Vulkan adapter"
    try:
        from gpufma.diagnostics import vulkan
    except (ImportError, OSError):
        return None, "install gpufma[vulkan] to ask the driver directly"
    found = _two_sum(
        lambda module: vulkan.run(device.name, module, [_OPERANDS, np.zeros(1, np.uint32)], 1)[1]
    )
    if found["plain"]:
        return found, "on Vulkan, the driver keeps TwoSum even without it"
    return found, f"on Vulkan, the driver {'honours' if found['decorated'] else 'ignores'} it"


def _is_news(record: logging.LogRecord) -> bool:
    """wgpu warns of each decoration that it drops, which the report says once."""
    return "NoContraction" not in record.getMessage()


def findings(device: AdapterDevice) -> dict[str, Any]:
    """For each way, whether TwoSum survives without and with the decoration. Hold the context."""

    def through_wgpu(module: bytes) -> Bits:
        shader = Shader(module, ("zero", "count"), (False, True), counted=False)
        return run_shader(device.context, shader, [_OPERANDS], np.empty(1, np.uint32), FLOAT32, 1)

    logger = logging.getLogger("wgpu")
    logger.addFilter(_is_news)
    try:
        found = _two_sum(through_wgpu)
    finally:
        logger.removeFilter(_is_news)
    direct, remark = _on_vulkan(device)
    if found["plain"]:
        effect = "makes no difference through wgpu, where TwoSum survives anyway"
    else:
        effect = "works through wgpu" if found["decorated"] else "has no effect through wgpu"
    return {"wgpu": found, "vulkan": direct, "summary": f"{effect}; {remark}"}
