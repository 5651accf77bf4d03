"""Every operation through every interface, in every format and size; and untuned inputs."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gpufma
from gpufma.core.types import FLOAT64, FORMATS, INT32, MASK
from gpufma.ir.trees import leaves
from gpufma.ops import PUBLIC

from .core import horner
from .timing import duration, finished, normal, race

SIZES = (10, 1000, 100_000, 1 << 24)
POLYNOMIAL = np.linspace(1, 0.1, 17)


def _double_word(multiply_add):
    return gpufma.kernel(
        lambda a, b, c: multiply_add(*(gpufma.DoubleWord(x.astype("f4")) for x in (a, b, c)))
    )


def _square(x):
    side = min(int(x.size ** (1 / 3)) + 1, int(x.size**0.5))
    return x[: side * side].reshape(side, side)


def _same(name, arity):
    return getattr(gpufma, name), getattr(np, name), arity


# NumPy's nearest counterparts, which need not be exact, of the operations that have no ufunc.
_COUNTERPARTS = {
    "fma": lambda a, b, c: a * b + c,
    "fma_relu": lambda a, b, c: np.maximum(a * b + c, 0),
    "where": np.where,
    "clip": np.clip,
    "two_prod": lambda a, b: a * b - a * b,
    "two_sum": lambda a, b: b - (a + b - a),
    "fast_two_sum": lambda a, b: b - (a + b - a),
}


_FROM_FLOATS = {MASK: lambda x: x < 0, INT32: lambda x: x.astype("i4")}


def _on_floats(function, types):
    """`function`, with a comparison for each mask, and a cast for an exponent."""
    casts = [_FROM_FLOATS.get(element, lambda x: x) for element in types]
    return lambda *operands: function(*(cast(x) for cast, x in zip(casts, operands)))


def _of_record(op):
    ours, types = getattr(gpufma, op.name), op.operand_types(FLOAT64)
    peer = getattr(np, op.numpy[0]) if op.numpy else _COUNTERPARTS[op.name]
    if _FROM_FLOATS.keys() & types:
        ours, peer = gpufma.kernel(_on_floats(ours, types)), _on_floats(peer, types)
    return ours, peer, len(op.parameters)


# Ours, NumPy's counterpart, and the number of operands.
ELEMENTWISE = {
    **{name: _of_record(op) for name, op in PUBLIC.items()},
    "fma up": (partial(gpufma.fma, rounding="up"), _COUNTERPARTS["fma"], 3),
    "astype": (lambda x, **options: gpufma.astype(x, "f2", **options), lambda x: x.astype("f2"), 1),
    "Horner": (gpufma.kernel(horner), lambda x: np.polyval(POLYNOMIAL.astype(x.dtype), x), 1),
    "grad": (gpufma.grad(gpufma.divide, 1), lambda a, b: -(a / b) / b, 2),
    "DoubleWord": (
        _double_word(lambda a, b, c: a * b + c),
        lambda a, b, c: a.astype("f8") * b + c,
        3,
    ),
}
OTHERS = {
    "polyval": (
        lambda x, **options: gpufma.polyval(POLYNOMIAL.astype(x.dtype), x, **options),
        lambda x: np.polyval(POLYNOMIAL.astype(x.dtype), x),
        1,
    ),
    **{name: _same(name, 1) for name in ("sum", "max", "min", "any", "all")},
    **{name: _same(name, 1) for name in ("mean", "var", "cumsum", "argmax", "count_nonzero")},
    **{name: _same(name, 2) for name in ("dot", "vecdot")},
    "matmul": (
        lambda a, b, **options: gpufma.matmul(_square(a), _square(b), **options),
        lambda a, b: _square(a) @ _square(b),
        2,
    ),
}


def _routing_loss(contenders, times):
    """In a race of two, since above each side finds the caches as another one left them."""
    faster = contenders[min(("host", "adapter"), key=times.get)]
    default, best = race(contenders["default"], faster, seconds=0.05, rounds=5, warm_up=0)
    return default / best


@np.errstate(all="ignore")
def operations(table, device):
    """Prints every time, then ranks the gaps."""
    gaps, routing = [], []
    for fmt in table.formats:
        for size in table.sizes or SIZES:
            values = normal(fmt, 3, size)
            resident = [gpufma.asarray(x, device=device) for x in values]
            for name, (ours, peer, arity) in table.chosen(ELEMENTWISE | OTHERS):
                x = values[:arity]
                contenders = {
                    "NumPy": partial(peer, *x),
                    "host": partial(ours, *x, device="host"),
                    "adapter": partial(ours, *x, device=device),
                    "default": partial(ours, *x),
                    "Array": finished(device, ours, *resident[:arity]),
                }
                if name in ELEMENTWISE:
                    fused = gpufma.kernel(lambda *x, ours=ours: ours(*x))
                    contenders["kernel"] = finished(device, fused, *resident[:arity])
                times = dict(
                    zip(contenders, race(*contenders.values(), seconds=0.05, rounds=3, warm_up=3))
                )
                case = f"{name}, {fmt}, {size:,}"
                print(
                    f"{case:<36}",
                    *(f"{key} {duration(t):<9}" for key, t in times.items()),
                    flush=True,
                )
                gaps.append((times["default"] / times["NumPy"], case))
                routing.append((_routing_loss(contenders, times), case))
    for ratio, case in sorted(gaps, reverse=True)[:8]:
        table.add(f"{case}: default route / NumPy's inexact counterpart", ratio)
    for ratio, case in sorted(routing, reverse=True)[:8]:
        table.add(
            f"{case}: default route / the faster of host and adapter", ratio, 1.3, at_most=True
        )
    table.add(
        f"share of {len(routing)} cases routed within 1.3 times",
        np.mean([r <= 1.3 for r, _ in routing]),
    )


def in_jax(jax, function, x):
    jitted, arrays = jax.jit(function), list(map(jax.numpy.asarray, x))
    return lambda: jax.block_until_ready(jitted(*arrays))


def in_dask(da, function, x):
    lazy = function(*(da.from_array(y, 1 << 21, name=False) for y in x))
    return partial(da.compute, *leaves(lazy))


@np.errstate(all="ignore")
def interfaces(table, device):
    """JAX takes the elementwise operations, Dask all, and the command only fma."""
    jax, da = table.peer("jax"), table.peer("dask.array")
    if jax:
        jax.config.update("jax_enable_x64", True)
    for fmt in table.formats:
        for size in table.sizes or SIZES:
            x = normal(fmt, 3, size)
            for name, (ours, _, arity) in table.chosen(ELEMENTWISE | OTHERS):
                contenders = {}
                if jax and name in ELEMENTWISE:
                    contenders["JAX"] = in_jax(jax, gpufma.jax.wrap(ours), x[:arity])
                if da:
                    contenders["Dask"] = in_dask(da, ours, x[:arity])
                direct, *times = race(
                    partial(ours, *x[:arity]), *contenders.values(), seconds=0.02, rounds=2
                )
                for label, own in zip(contenders, times):
                    table.add(
                        f"{name}, {fmt}, {size:,}: {label} / a direct call",
                        own / direct,
                        detail=f"{duration(own)} against {duration(direct)}",
                    )
            with tempfile.TemporaryDirectory() as folder:
                paths = [Path(folder, f"{k}.npy") for k in range(4)]
                for path, operand in zip(paths, x):
                    np.save(path, operand)
                ours = ["-m", "gpufma", "fma", *paths[:3], "-o", paths[3], "--dtype", fmt]
                load = "import sys, numpy as np" + ", ml_dtypes" * (fmt == "bfloat16")
                load += f"; a, b, c = (np.load(p).view('{fmt}') for p in sys.argv[1:4])"
                theirs = ["-c", f"{load}; np.save(sys.argv[4], a * b + c)", *paths]
                runs = [
                    partial(
                        subprocess.run, [sys.executable, *line], check=True, capture_output=True
                    )
                    for line in (ours, theirs)
                ]
                table.slowdown(
                    f"fma, {fmt}, {size:,}: the command / a NumPy script",
                    *runs,
                    seconds=0,
                    rounds=1,
                )


def _input_classes(fmt, side):
    random, size = np.random.default_rng(3), side * side
    a, b, c = normal(fmt.dtype, 3, side, side)
    bits = random.integers(1 << fmt.width, size=(3, side, side), dtype=fmt.bits)
    ones = np.ones_like(a)
    yield "ordinary", (a, b, c)
    yield "odd length", [x.reshape(size)[1:] for x in (a, b, c)]
    yield "broadcast row and column", (a, b[0], c[:, :1])
    yield "transposed", (a.T, b, c)
    yield "small integers", random.integers(-9, 10, bits.shape).astype(fmt.dtype)
    yield (
        "exact ties",
        (
            (bits[0] % fmt.min_normal | fmt.one).view(fmt.dtype),
            ones,
            ones * fmt.dtype.type(2.0**-fmt.precision),
        ),
    )
    yield "half zeros", [x * (random.random(x.shape) < 0.5) for x in (a, b, c)]
    yield "all subnormal", (bits % fmt.min_normal).view(fmt.dtype)
    yield "random bits", bits.view(fmt.dtype)


@np.errstate(all="ignore")
def inputs(table, device):
    """The worst class of input for each operation, format and route."""
    routes = {
        "host": (10, lambda f, x: partial(f, *x, device="host")),
        "adapter": (4, lambda f, x: partial(f, *x, device=device)),
        "Array": (
            4,
            lambda f, x: finished(device, f, *(gpufma.asarray(y, device=device) for y in x)),
        ),
    }
    # On these square operands, dot and matmul would have billions of terms.
    known = {k: v for k, v in (ELEMENTWISE | OTHERS).items() if k not in ("dot", "matmul")}
    for fmt in map(FORMATS.get, table.formats):
        classes = dict(_input_classes(fmt, 1448))
        for name, (ours, _, arity) in table.chosen(known):
            for route, (target, make) in routes.items():
                times = race(
                    *(make(ours, x[:arity]) for x in classes.values()), seconds=0, rounds=3
                )
                ratio, worst = max(zip(np.divide(times, times[0]), classes))
                table.add(
                    f"{name}, {fmt}, {route}: {worst} / ordinary",
                    ratio,
                    target,
                    True,
                    f"ordinary {duration(times[0])}",
                )
