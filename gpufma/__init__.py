"""A fused multiply-add, rounded exactly once, on any GPU, and accurate arithmetic built on it."""

# Names load at first use, so that importing gpufma or its pytest plugin costs nothing.

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gpufma.algorithms.double_word import DoubleWord
    from gpufma.algorithms.error_free import fast_two_sum, two_prod, two_sum
    from gpufma.algorithms.polynomial import polyval
    from gpufma.array.array import Array
    from gpufma.array.creation import asarray, empty, full, zeros
    from gpufma.array.gradient import grad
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
    from gpufma.array.reductions import all, any, dot, matmul, max, min, sum, vecdot
    from gpufma.diagnostics.report import Report, probe
    from gpufma.export.include import wgsl
    from gpufma.ir.loops import loop
    from gpufma.placement.device import Device
    from gpufma.placement.selection import devices, get_device

_HOMES = {
    "algorithms.double_word": "DoubleWord",
    "algorithms.error_free": "fast_two_sum two_prod two_sum",
    "algorithms.polynomial": "polyval",
    "array.array": "Array",
    "array.creation": "asarray empty full zeros",
    "array.gradient": "grad",
    "array.kernel": "Kernel kernel",
    "array.operations": "abs add astype copysign divide equal floor fma fma_relu fmax fmin greater"
    " greater_equal isfinite isnan less less_equal multiply"
    " negative not_equal rint sqrt subtract where",
    "array.reductions": "all any dot matmul max min sum vecdot",
    "placement.device": "Device",
    "export.include": "wgsl",
    "ir.loops": "loop",
    "diagnostics.report": "Report probe",
    "placement.selection": "devices get_device",
}

__all__ = [
    "Array",
    "Device",
    "DoubleWord",
    "Kernel",
    "Report",
    "abs",
    "add",
    "all",
    "any",
    "asarray",
    "astype",
    "copysign",
    "devices",
    "divide",
    "dot",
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
    "grad",
    "greater",
    "greater_equal",
    "isfinite",
    "isnan",
    "kernel",
    "less",
    "less_equal",
    "loop",
    "matmul",
    "max",
    "min",
    "multiply",
    "negative",
    "not_equal",
    "polyval",
    "probe",
    "rint",
    "sqrt",
    "subtract",
    "sum",
    "two_prod",
    "two_sum",
    "vecdot",
    "wgsl",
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
