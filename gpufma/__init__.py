"""A fused multiply-add, rounded exactly once, on any GPU, and accurate arithmetic built on it."""

# Names load at first use, so that importing gpufma or its pytest plugin costs nothing.

import importlib
from typing import TYPE_CHECKING

from gpufma import interop as interop
from gpufma.core.version import __version__ as __version__

_HOMES = {
    "algorithms.double_word": "DoubleWord",
    "algorithms.polynomial": "polyval",
    "algorithms.statistics": "mean std var",
    "array.arranging": "broadcast_to concatenate permute_dims stack",
    "array.array": "Array asarray empty full zeros",
    "array.casting": "astype",
    "array.creation": "arange full_like ones ones_like zeros_like",
    "array.gather": "take",
    "array.gradient": "grad",
    "array.grouping": "bincount cumsum",
    "array.kernel": "Kernel kernel",
    "array.positions": "argmax argmin",
    "array.reductions": "all any count_nonzero dot matmul max min sum vecdot",
    "diagnostics.report": "Report probe",
    "export.include": "wgsl",
    "ir.loops": "loop",
    "placement.device": "Device",
    "placement.selection": "devices get_device",
}


def _homes() -> dict[str, str]:
    operations = importlib.import_module("gpufma.ops").PUBLIC
    others = {name: home for home, names in _HOMES.items() for name in names.split()}
    return dict.fromkeys(operations, "array.operations") | others


if TYPE_CHECKING:
    from gpufma import linalg as linalg
    from gpufma.algorithms.double_word import DoubleWord as DoubleWord
    from gpufma.algorithms.polynomial import polyval as polyval
    from gpufma.algorithms.statistics import mean as mean
    from gpufma.algorithms.statistics import std as std
    from gpufma.algorithms.statistics import var as var
    from gpufma.array.arranging import broadcast_to as broadcast_to
    from gpufma.array.arranging import concatenate as concatenate
    from gpufma.array.arranging import permute_dims as permute_dims
    from gpufma.array.arranging import stack as stack
    from gpufma.array.array import Array as Array
    from gpufma.array.array import asarray as asarray
    from gpufma.array.array import empty as empty
    from gpufma.array.array import full as full
    from gpufma.array.array import zeros as zeros
    from gpufma.array.casting import astype as astype
    from gpufma.array.creation import arange as arange
    from gpufma.array.creation import full_like as full_like
    from gpufma.array.creation import ones as ones
    from gpufma.array.creation import ones_like as ones_like
    from gpufma.array.creation import zeros_like as zeros_like
    from gpufma.array.gather import take as take
    from gpufma.array.gradient import grad as grad
    from gpufma.array.grouping import bincount as bincount
    from gpufma.array.grouping import cumsum as cumsum
    from gpufma.array.kernel import Kernel as Kernel
    from gpufma.array.kernel import kernel as kernel
    from gpufma.array.operations import *  # noqa: F403
    from gpufma.array.positions import argmax as argmax
    from gpufma.array.positions import argmin as argmin
    from gpufma.array.reductions import all as all
    from gpufma.array.reductions import any as any
    from gpufma.array.reductions import count_nonzero as count_nonzero
    from gpufma.array.reductions import dot as dot
    from gpufma.array.reductions import matmul as matmul
    from gpufma.array.reductions import max as max
    from gpufma.array.reductions import min as min
    from gpufma.array.reductions import sum as sum
    from gpufma.array.reductions import vecdot as vecdot
    from gpufma.diagnostics.report import Report as Report
    from gpufma.diagnostics.report import probe as probe
    from gpufma.export.include import wgsl as wgsl
    from gpufma.ir.loops import loop as loop
    from gpufma.placement.device import Device as Device
    from gpufma.placement.selection import devices as devices
    from gpufma.placement.selection import get_device as get_device
else:

    def __getattr__(name):
        if name in ("jax", "linalg", "testing"):
            return importlib.import_module(f"gpufma.{name}")
        if name == "__all__":
            return sorted(_homes())
        if name.startswith("_") or name in ("core", "ops") or name not in _homes():
            raise AttributeError(f"module 'gpufma' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"gpufma.{_homes()[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*sorted(_homes()), "__version__"]
