"""NumPy operands by the default route, beside Numba, NumPy, BLAS, xsum and JAX."""

import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import gpufma
from gpufma.core.rounding import ROUNDINGS
from gpufma.core.types import FORMATS

from .core import COEFFICIENTS, horner
from .reductions import by_xsum
from .sweep import in_dask, in_jax
from .timing import N, duration, normal

WIDE = ("float32", "float64")

_FIRST_CALL = """
import sys, time, numpy as np
x = np.linspace(-1, 1, 1000)
if sys.argv[1] == "numba":
    from tools.benchmark.in_numba import elementwise as kernel, fma
else:
    from gpufma import fma, kernel

def twenty_operations(x):
    total = x
    for k in range(5):
        total = fma(fma(total, x, 1 / (k + 2)) * x, x, total) - x
    return total

start = time.perf_counter()
kernel(twenty_operations)(x)
print(time.perf_counter() - start)
"""


def _first_call(library):
    command = [sys.executable, "-c", _FIRST_CALL, library]
    return float(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def _beside_numba(table):
    if not table.peer("numba"):
        return
    from . import in_numba

    for name in WIDE:
        a, b, c = normal(name, 3, N)
        coefficients = np.array(COEFFICIENTS, name)
        for label, ours, theirs, target in [
            ("fma", partial(gpufma.fma, a, b, c), partial(in_numba.fma_of_arrays, a, b, c), 0.9),
            (
                "Horner",
                partial(gpufma.kernel(horner), a),
                partial(in_numba.horner(coefficients), a),
                0.9,
            ),
            (
                "polyval",
                partial(gpufma.polyval, coefficients, a),
                partial(in_numba.polyval(coefficients), a),
                1.2,
            ),
        ]:
            table.speedup(f"{name} {label} / parallel Numba", ours, theirs, target, lead_in=0.03)
    times = [[_first_call(library) for library in ("gpufma", "numba")] for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*times))
    detail = f"{duration(ours)} against {duration(theirs)}"
    table.add("first call of 20 operations / Numba's", theirs / ours, 5, detail=detail)


def _beside_jax(table):
    if not (jax := table.peer("jax")):
        return

    def halves(x):
        scaled = x * 4097
        high = scaled - (scaled - x)
        return high, x - high

    @jax.jit
    def emulated(a, b, c):
        (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
        product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
        total = product + c
        c_part = total - product
        return total + ((product - (total - c_part)) + (c - c_part) + product_error)

    values = normal(np.float32, 3, N)
    on_cpu = [jax.device_put(x, jax.devices("cpu")[0]) for x in values]
    table.speedup(
        "float32 fma / JAX's compiled emulation by splitting",
        partial(gpufma.fma, *values),
        lambda: emulated(*on_cpu).block_until_ready(),
        2,
    )


def _formats_and_roundings(table):
    for name in FORMATS:
        a, b, c = x = normal(name, 3, N)
        nearest, target = partial(gpufma.fma, *x), None if name in WIDE else 5
        table.speedup(
            f"{name} fma / NumPy's inexact a*b+c", nearest, lambda a=a, b=b, c=c: a * b + c, target
        )
        for mode in list(ROUNDINGS)[1:]:
            table.speedup(
                f"{name} fma, {mode} / to nearest",
                partial(nearest, rounding=mode),
                nearest,
                0.5,
                seconds=0.2,
            )


def _sums(table):
    random, ordinary = np.random.default_rng(1), normal(np.float64, N)
    spread = np.ldexp(ordinary, random.integers(-300, 300, N))

    def cancelling(x):
        return random.permutation(np.hstack([x[::2], -x[::2]]))

    for label, terms, target in (
        [
            ("", ordinary, 2),
            (" of terms that cancel to nothing", cancelling(ordinary), 1),
            (" over 600 binades", spread, 1),
            (" over 600 binades, which cancel", cancelling(spread), None),
        ]
        if (xsum := table.peer("xsum"))
        else ()
    ):
        table.speedup(
            f"float64 sum{label} / xsum",
            partial(gpufma.sum, terms),
            partial(by_xsum, xsum, terms),
            target,
            lead_in=0.03,
        )


def _products(table):
    for name, target in zip(WIDE, (0.25, 0.1)):
        x = normal(name, 2, N)
        table.speedup(
            f"{name} dot / NumPy's inexact one",
            partial(gpufma.dot, *x),
            partial(np.dot, *x),
            0.67,
            lead_in=0.2,
        )
        for side in (256, 600, 1024, 2048):
            x = normal(name, 2, side, side)
            table.speedup(
                f"{name} matmul, {side} square / BLAS",
                partial(gpufma.matmul, *x),
                partial(np.matmul, *x),
                target,
                lead_in=0.2,
            )


def _short_calls(table):
    a, b, c = normal(np.float32, 3, 10)
    kernel = gpufma.kernel(lambda a, b, c: gpufma.fma(a, b, c) * a)
    for label, ours, target in [
        ("fma", partial(gpufma.fma, a, b, c), 0.1),
        ("a kernel", partial(kernel, a, b, c), 0.06),
        ("sum", partial(gpufma.sum, a), 0.06),
        ("dot", partial(gpufma.dot, a, b), 0.06),
    ]:
        table.speedup(f"{label} on 10 elements / a*b+c", ours, lambda: a * b + c, target)


def _through_others(table):
    x = normal(np.float32, 3, 2 * N)
    direct = partial(gpufma.fma, *x)
    if jax := table.peer("jax"):
        table.speedup(
            "float32 fma under jax.jit / a direct call", in_jax(jax, gpufma.jax.fma, x), direct, 0.5
        )
    if da := table.peer("dask.array"):
        table.speedup(
            "float32 fma in Dask / a direct call", in_dask(da, gpufma.fma, x), direct, 0.5
        )


def host(table, device):
    for part in (
        _beside_numba,
        _beside_jax,
        _formats_and_roundings,
        _sums,
        _products,
        _short_calls,
        _through_others,
    ):
        part(table)
