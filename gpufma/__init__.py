"""A fused multiply-add, rounded exactly once, on any GPU, and accurate arithmetic built on it."""

# Names load at first use, so that importing gpufma or its pytest plugin costs nothing.

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gpufma.algorithms.error_free import fast_two_sum, two_prod, two_sum
    from gpufma.array.array import Array
    from gpufma.array.creation import asarray, empty, full, zeros
    from gpufma.array.kernel import Kernel, kernel
    from gpufma.array.operations import (
        abs,
        add,
        astype,
        copysign,
        divide,
        equal,
        floor,
        fma,
        fma_relu,
        fmax,
        fmin,
        greater,
        greater_equal,
        isfinite,
        isnan,
        less,
        less_equal,
        multiply,
        negative,
        not_equal,
        rint,
        sqrt,
        subtract,
        where,
    )
    from gpufma.device import Device
    from gpufma.program.loops import loop
    from gpufma.report import Report, probe
    from gpufma.selection import devices, get_device

_HOMES = {
    "algorithms.error_free": "fast_two_sum two_prod two_sum",
    "array.array": "Array",
    "array.creation": "asarray empty full zeros",
    "array.kernel": "Kernel kernel",
    "array.operations": "abs add astype copysign divide equal floor fma fma_relu fmax fmin greater"
    " greater_equal isfinite isnan less less_equal multiply negative not_equal rint sqrt subtract where",
    "device": "Device",
    "program.loops": "loop",
    "report": "Report probe",
    "selection": "devices get_device",
}

__all__ = [
    "Array",
    "Device",
    "Kernel",
    "Report",
    "abs",
    "add",
    "asarray",
    "astype",
    "copysign",
    "devices",
    "divide",
    "empty",
    "equal",
    "fast_two_sum",
    "floor",
    "fma",
    "fma_relu",
    "fmax",
    "fmin",
    "full",
    "get_device",
    "greater",
    "greater_equal",
    "isfinite",
    "isnan",
    "kernel",
    "less",
    "less_equal",
    "loop",
    "multiply",
    "negative",
    "not_equal",
    "probe",
    "rint",
    "sqrt",
    "subtract",
    "two_prod",
    "two_sum",
    "where",
    "zeros",
]


def __getattr__(name: str) -> Any:
    if name in ("jax", "testing"):
        return importlib.import_module(f"gpufma.{name}")
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"gpufma.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'gpufma' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
