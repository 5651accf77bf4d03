"""Whether `NoContraction` reaches a driver, through wgpu and straight on Vulkan."""

from __future__ import annotations

import logging
from collections.abc import Callable

import numpy as np

from gpufma.backends.wgpu.backend import WgpuBackend
from gpufma.backends.wgpu.codegen.templates import SHADERS
from gpufma.backends.wgpu.runtime.adapters import Adapter
from gpufma.core.binary import Bits
from gpufma.core.types import FLOAT32
from gpufma.diagnostics import experiments
from gpufma.export.spirv import remove_no_contraction

CANARY = SHADERS / "no_contraction.spv"

# 1 + 2**-30 rounds to 1, so the error term is the whole second operand.
_OPERANDS = np.array([[1.0], [2.0**-30]], np.float32).view(np.uint32)


def _two_sum(run: Callable[[bytes], Bits]) -> dict[str, bool]:
    decorated = CANARY.read_bytes()
    modules = {"plain": remove_no_contraction(decorated), "decorated": decorated}
    return {name: bool(run(module) == _OPERANDS[1]) for name, module in modules.items()}


def _on_vulkan(adapter: Adapter) -> tuple[dict[str, bool] | None, str]:
    if adapter.backend != "Vulkan":
        return None, "this is no Vulkan adapter"
    try:
        from gpufma.diagnostics import vulkan
    except (ImportError, OSError):
        return None, "install gpufma[vulkan] to ask the driver directly"
    found = _two_sum(
        lambda module: vulkan.run(adapter.name, module, [_OPERANDS, np.zeros(1, np.uint32)], 1)[1]
    )
    if found["plain"]:
        return found, "on Vulkan, the driver keeps TwoSum even without it"
    return found, f"on Vulkan, the driver {'honours' if found['decorated'] else 'ignores'} it"


def _is_news(record: logging.LogRecord) -> bool:
    """wgpu warns of each decoration that it drops, which the report says once."""
    return "NoContraction" not in record.getMessage()


def findings(backend: WgpuBackend) -> dict[str, object]:
    """For each way, whether TwoSum survives without and with the decoration. Hold the context."""

    def through_wgpu(module: bytes) -> Bits:
        return experiments.run(
            backend.context, module, [_OPERANDS], np.empty(1, np.uint32), FLOAT32, 1
        )

    logger = logging.getLogger("wgpu")
    logger.addFilter(_is_news)
    try:
        found = _two_sum(through_wgpu)
    finally:
        logger.removeFilter(_is_news)
    direct, remark = _on_vulkan(backend.adapter)
    if found["plain"]:
        effect = "makes no difference through wgpu, where TwoSum survives anyway"
    else:
        effect = "works through wgpu" if found["decorated"] else "has no effect through wgpu"
    return {"wgpu": found, "vulkan": direct, "summary": f"{effect}; {remark}"}
