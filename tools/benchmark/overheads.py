"""Small calls, start-up, scaling and memory."""

import os
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import psutil

import gpufma

from . import plain
from .timing import N, finished, normal

_OURS = """
import numpy as np, gpufma
x = gpufma.asarray(np.ones(1000, "f4"), device={index})
np.asarray(gpufma.fma(x, x, x))
"""
_BARE = """
import numpy as np
from wgpu.utils.compute import compute_with_buffers
x = np.ones(1000, "f4")
compute_with_buffers({{0: x, 1: x, 2: x}}, {{3: (1000, "f")}}, {source!r}, n=1)
"""


def _small_calls(table, device):
    a, b, c = small = normal(np.float32, 3, 1000)
    raw, (x, y, z) = plain.fma(device, small), (gpufma.asarray(v, device=device) for v in small)

    def chained():
        result = x
        for _ in range(10_000):
            result = gpufma.fma(result, y, z)
        device.synchronize()

    def submitted():
        for _ in range(9_999):
            raw.submit()
        raw()

    table.speedup(
        "10,000 chained Array calls / raw wgpu-py, a submit for each",
        chained,
        submitted,
        1,
        rounds=3,
    )
    table.slowdown(
        "float32 fma on 1,000 NumPy elements / a*b+c",
        lambda: gpufma.fma(a, b, c),
        lambda: a * b + c,
        25,
    )


def _start_up(table, device):
    scripts = (
        _OURS.format(index=gpufma.devices().index(device)),
        _BARE.format(source=plain.FMA.format(type="vec4<f32>")),
    )
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as after a normal install
    runs = [
        partial(
            subprocess.run,
            [sys.executable, "-c", s],
            env=environment,
            check=True,
            capture_output=True,
        )
        for s in scripts
    ]
    table.slowdown("import, probe and first result / a bare wgpu-py script", *runs, 2)


def _scaling(table, device):
    large = normal(np.float32, 4, 5 * N)
    small = large[:, : N // 2]
    for place in (device, gpufma.get_device("host")):
        calls = [partial(gpufma.fma, *x[:3], out=x[3], device=place) for x in (large, small)]
        table.slowdown(f"ten times the NumPy data, {place.kind}: time", *calls, 11)
        peaks = []
        for call in calls:
            tracemalloc.start()
            call()
            peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
            tracemalloc.stop()
        table.add(
            f"ten times the NumPy data, {place.kind}: more working memory, MiB",
            peaks[0] - peaks[1],
            1,
            True,
        )
    resident = [
        finished(device, gpufma.fma, *(gpufma.asarray(y, device=device) for y in x[:3]))
        for x in (large, small)
    ]
    table.slowdown("ten times the data in Arrays: time", *resident, 11)


def memory(table, device):
    values, sizes = normal(np.float32, 5000), []
    resident = gpufma.asarray(values, device=device)
    for k in range(120_000):
        length = 1 + k * 37 % 4999
        if k % 3 == 0:
            gpufma.fma(resident[:length], k + 0.5, 1.0)
        else:
            gpufma.fma(values[:length], k + 0.5, 1.0, device="host" if k % 30 != 1 else device)
        if k in (20_000, 119_999):
            sizes.append(psutil.Process().memory_info().rss / 2**20)
    table.add(
        "100,000 calls with changing shapes and scalars: growth, MiB", sizes[1] - sizes[0], 5, True
    )


def overheads(table, device):
    _small_calls(table, device)
    _start_up(table, device)
    _scaling(table, device)
