"""Beside CuPy, PyTorch and JAX on a real GPU, with their wrong bits counted too."""

from functools import partial

import numpy as np

import gpufma
from gpufma.core import cases
from gpufma.core.types import FORMATS

from .timing import N, finished, normal

_GIBIBYTE = 1 << 30
# On bits, since CuPy has no bfloat16.
_CUDA_FMA = {
    "float16": (
        "uint16",
        "r = __half_as_ushort("
        "__hfma(__ushort_as_half(a), __ushort_as_half(b), __ushort_as_half(c)))",
    ),
    "bfloat16": ("uint16", 'asm("fma.rn.bf16 %0, %1, %2, %3;" : "=h"(r) : "h"(a), "h"(b), "h"(c))'),
    "float32": (
        "uint32",
        "r = __float_as_uint(fmaf(__uint_as_float(a), __uint_as_float(b), __uint_as_float(c)))",
    ),
    "float64": (
        "uint64",
        "r = __double_as_longlong("
        "fma(__longlong_as_double(a), __longlong_as_double(b), __longlong_as_double(c)))",
    ),
}


def _tiled(fmt, seed):
    return np.tile(normal(fmt.dtype, N, seed=seed), _GIBIBYTE // fmt.itemsize // N)


def _cuda_fma(cupy, fmt):
    kind, statement = _CUDA_FMA[fmt.name]
    return cupy.ElementwiseKernel(
        f"{kind} a, {kind} b, {kind} c",
        f"{kind} r",
        statement,
        f"fma_{fmt.suffix}",
        preamble="#include <cuda_fp16.h>",
    )


def _large_arrays(table, device, cupy):
    emulated = gpufma.get_device(device, variant="emulated")
    for fmt in FORMATS.values():
        values = [_tiled(fmt, seed) for seed in range(3)]
        x = [gpufma.asarray(v, device=device) for v in values]
        ours = finished(device, gpufma.fma, *x)
        two_copies = finished(device, lambda x=x: (x[0].copy(), x[1].copy()))
        table.speedup(f"{fmt} fma on 1 GiB / copying as many bytes", ours, two_copies, 0.85)
        if fmt.width > 16:
            slow = finished(device, gpufma.fma, *(y.to_device(emulated) for y in x))
            table.speedup(
                f"{fmt} emulated / the fastest variant", slow, ours, {32: 0.5, 64: 0.3}[fmt.width]
            )
        if cupy:
            theirs = _waited(
                cupy, _cuda_fma(cupy, fmt), *(cupy.asarray(v.view(fmt.bits)) for v in values)
            )
            table.speedup(f"{fmt} fma on 1 GiB / CuPy's fma kernel", ours, theirs, 0.9)


def _waited(cupy, function, *args):
    return finished(cupy.cuda.Device(), function, *args)


def _compensated_horner(fma, coefficients, x):
    value, correction = x * 0 + coefficients[0], x * 0
    for coefficient in coefficients[1:]:
        product = value * x
        product_error, value = fma(value, x, -product), product + coefficient
        part = value - product
        correction = fma(
            correction, x, product_error + ((product - (value - part)) + (coefficient - part))
        )
    return value + correction


def _beside_cupy(table, device, cupy):
    fma = cupy.ElementwiseKernel("T a, T b, T c", "T r", "r = fma(a, b, c)", "plain_fma")
    values, coefficients = normal(np.float32, 3, N), np.linspace(1, 0.1, 17, dtype="f4")
    ours, theirs = (
        [gpufma.asarray(v, device=device) for v in values],
        list(map(cupy.asarray, values)),
    )
    table.speedup(
        "compensated degree-16 polyval / the same steps in eager CuPy",
        finished(device, gpufma.polyval, gpufma.asarray(coefficients, device=device), ours[0]),
        _waited(cupy, _compensated_horner, fma, coefficients.tolist(), theirs[0]),
        5,
    )
    table.speedup(
        "NumPy in and out / CuPy's upload, kernel and download",
        partial(gpufma.fma, *values, device=device),
        lambda: fma(*map(cupy.asarray, values)).get(),
        1,
    )
    table.speedup(
        "float32 dot / CuPy's inexact one",
        finished(device, gpufma.dot, *ours[:2]),
        _waited(cupy, cupy.dot, *theirs[:2]),
        0.5,
    )


def _beside_frameworks(table, device):
    values = [_tiled(FORMATS["float32"], seed) for seed in range(3)]
    ours = finished(device, gpufma.fma, *(gpufma.asarray(v, device=device) for v in values))
    if torch := table.peer("torch"):
        a, b, c = (torch.from_numpy(v).cuda() for v in values)
        table.speedup(
            "float32 fma on 1 GiB / PyTorch's addcmul",
            ours,
            finished(torch.cuda, torch.addcmul, c, a, b),
        )
    if jax := table.peer("jax"):
        jitted, x = jax.jit(lambda a, b, c: a * b + c), list(map(jax.device_put, values))
        table.speedup(
            f"float32 fma on 1 GiB / JAX's a*b+c on its {jax.default_backend()}",
            ours,
            lambda: jitted(*x).block_until_ready(),
        )


def wrong_bits(table, device):
    """The share of hard cases, NaN aside, on which each library's a*b+c is not the exact one."""
    peers = {"NumPy": lambda a, b, c: a * b + c}
    if device.kind == "gpu" and (cupy := table.peer("cupy")):
        peers["CuPy"] = lambda *x: _cuda_fma(cupy, FORMATS[x[0].dtype.name])(
            *(cupy.asarray(v.view(f"u{v.itemsize}")) for v in x)
        ).get()
    if device.kind == "gpu" and (torch := table.peer("torch")):

        def addcmul(*x):
            a, b, c = (torch.from_dlpack(gpufma.asarray(v, device="host")).cuda() for v in x)
            return np.asarray(gpufma.asarray(torch.addcmul(c, a, b).cpu(), device="host"))

        peers["PyTorch"] = addcmul
    if jax := table.peer("jax"):
        jax.config.update("jax_enable_x64", True)
        peers["JAX"] = jax.jit(peers["NumPy"])
    peers["gpufma"] = partial(gpufma.fma, device=device)
    for fmt in FORMATS.values():
        x = cases.hard(fmt, 100_000).view(fmt.dtype)
        exact = gpufma.fma(*x, device="host")
        for name, function in peers.items():
            with np.errstate(all="ignore"):
                wrong = (
                    np.asarray(function(*x)).view(fmt.bits) != exact.view(fmt.bits)
                ) & ~np.isnan(exact)
            table.add(f"{fmt}, {name}: wrong results on hard cases, %", 100 * wrong.mean())


def gpu(table, device):
    if device.kind != "gpu":
        return table.skip("the targets for a real GPU", f"{device.name} is a software renderer")
    cupy = table.peer("cupy")
    _large_arrays(table, device, cupy)
    if cupy:
        _beside_cupy(table, device, cupy)
    _beside_frameworks(table, device)
