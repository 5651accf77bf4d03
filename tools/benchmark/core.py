"""One fma, and fused kernels."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from wgpu.utils.compute import compute_with_buffers

import gpufma
from gpufma.core.types import FORMATS

from . import plain
from .timing import N, finished, normal


def on_device(device, arrays):
    return [gpufma.asarray(x, device=device) for x in arrays]


def fma(table, device):
    emulated = gpufma.get_device(device, variant="emulated")
    singles = normal(np.float32, 3, N)
    baseline = plain.fma(device, singles)
    for name, place, target in [
        ("float32", device, 0.85),
        ("float32", emulated, 0.6),
        ("float16", device, 1.0),
        ("bfloat16", device, 1.0),
    ]:
        ours = finished(place, gpufma.fma, *on_device(place, singles.astype(name)))
        table.speedup(
            f"{name} Array, {place.variant} / plain vec4 float32 fma()", ours, baseline, target
        )
    if "shader-f64" in device.wgpu_device.features:
        doubles = normal(np.float64, 3, N)
        baseline = plain.fma(device, doubles)
        for place, target in [(device, None), (emulated, 0.4)]:
            ours = finished(place, gpufma.fma, *on_device(place, doubles))
            table.speedup(
                f"float64 Array, {place.variant} / plain float64 fma()", ours, baseline, target
            )

    a, b, c = singles
    source = plain.FMA.format(type="vec4<f32>")
    table.speedup(
        "float32 NumPy in and out / compute_with_buffers",
        partial(gpufma.fma, a, b, c, device=device),
        partial(compute_with_buffers, dict(enumerate(singles)), {3: (N, "f")}, source, n=N // 1024),
        3,
    )


COEFFICIENTS = [(-1) ** k / (k + 1.5) for k in range(17)]


def horner(x):
    total = COEFFICIENTS[0]
    for coefficient in COEFFICIENTS[1:]:
        total = gpufma.fma(total, x, coefficient)
    return total


def kernels(table, device):
    fused = gpufma.kernel(horner)
    values = normal(np.float32, 3, N)
    x, y, z = on_device(device, values)
    ordinary = finished(device, fused, x)
    table.speedup(
        "degree-16 Horner kernel / 16 fma calls", ordinary, finished(device, horner, x), 3
    )
    table.speedup(
        "two_prod / fma",
        finished(device, gpufma.two_prod, x, y),
        finished(device, gpufma.fma, x, y, z),
        0.8,
    )
    stencil = gpufma.kernel(lambda c, n, s, w, e: c + 0.25 * (n + s + w + e))
    for name in ("float16", "float32", "float64"):
        u, v = on_device(device, normal(name, 2, 1777, 2003))
        views = u[1:-1, 1:-1], u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]
        whole = finished(device, stencil, *(view.copy() for view in views))
        for label, out in [("views", None), ("views, into a view", v[1:-1, 1:-1])]:
            ours = finished(device, stencil, *views, out=out)
            table.slowdown(f"{name} stencil on {label} / on five Arrays", ours, whole, 1.5)
    chance = np.random.default_rng(1).random(N)
    for label, share, value, target in [
        ("half zeros", 0.5, 0, 0.8),
        ("1% NaN", 0.01, np.nan, 0.35),
    ]:
        special = gpufma.asarray(
            np.where(chance < share, np.float32(value), values[0]), device=device
        )
        table.speedup(
            f"Horner, {label} / ordinary data", finished(device, fused, special), ordinary, target
        )


_FIRST_CALL = """
import sys, time, numpy as np, gpufma, ml_dtypes
name, variant, operations = sys.argv[1:]
device = gpufma.get_device(variant=variant)
x = gpufma.asarray(np.linspace(-1, 1, 1000).astype(name), device=device)

@gpufma.kernel
def long(x):
    total = x
    for k in range(int(operations) // 4):
        total = gpufma.fma(total * x + 1 / (k + 1), x, total - x) if k % 2 else gpufma.fma(
            gpufma.fma(total, x, 0.25), x * 0.5, gpufma.fma(x, total, -1 / (k + 1))) * x
    return total

start = time.perf_counter()
np.asarray(long(x))
print(time.perf_counter() - start)
"""


def first_call(table, device):
    """Each in a new process with the drivers' disk caches off, the format's canaries included."""
    cold = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}
    environment = os.environ | cold | {"GPUFMA_DEVICE": str(gpufma.devices().index(device))}
    for operations, target in [(200, 2), (2000, 20)]:
        times = {}
        for name in FORMATS:
            for variant in ("auto", "emulated"):
                command = [sys.executable, "-c", _FIRST_CALL, name, variant, str(operations)]
                times[f"{name} {variant}"] = float(
                    subprocess.check_output(command, env=environment)
                )
        detail = ", ".join(f"{label} {seconds:.1f}" for label, seconds in times.items())
        table.add(
            f"first call of {operations} operations, worst, seconds",
            max(times.values()),
            target,
            True,
            detail,
        )
