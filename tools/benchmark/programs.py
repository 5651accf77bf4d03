"""What whole programs need: statistics, scans, groups, fused sums and loops that stop early."""

from functools import partial

import numpy as np

import gpufma

from .timing import N, finished, normal

BODIES, SOFTENING = 4096, 0.01
SIDE, DEPTH = 768, 1000


@gpufma.kernel
def pull(x, y, z, xj, yj, zj, mass):
    dx, dy, dz = xj - x, yj - y, zj - z
    square = dx * dx + dy * dy + dz * dz + SOFTENING
    strength = mass / (square * gpufma.sqrt(square))
    return dx * strength, dy * strength, dz * strength


def accelerations(x, y, z, mass):
    return pull.sum(x[:, None], y[:, None], z[:, None], x, y, z, mass, axis=1)


@gpufma.kernel
def mandelbrot(real, imaginary, depth):
    def step(i, state):
        x, y, count = state
        return x * x - y * y + real, 2 * x * y + imaginary, count + 1

    def has_escaped(state):
        return state[0] * state[0] + state[1] * state[1] > 4

    return gpufma.loop(depth, step, (real, imaginary, np.int32(0)), until=has_escaped)[2]


def _image(dtype, left, right, height, side=SIDE):
    return np.linspace(left, right, side, dtype=dtype), np.linspace(
        -height, height, side, dtype=dtype
    )[:, None]


def _sparse(each, count, dtype="float64"):
    """The data, the column indices and the offsets of a square matrix; and a vector."""
    random, rows = np.random.default_rng(each), count // each
    indptr = np.append(0, np.cumsum(random.poisson(each, rows))).astype(np.int32)
    indices = random.integers(rows, size=indptr[-1], dtype=np.int32)
    return normal(dtype, indptr[-1]), indices, indptr, normal(dtype, rows, seed=1)


def _product(data, indices, indptr, x):
    return gpufma.vecdot(data, gpufma.take(x, indices), segments=indptr)


def _beside_numpy(table):
    x = normal("float64", N)
    for name, ours, theirs, target in [
        ("mean", gpufma.mean, np.mean, 0.5),
        ("var", gpufma.var, np.var, 1),
        ("norm", gpufma.linalg.norm, np.linalg.norm, 0.5),
        ("cumsum", gpufma.cumsum, np.cumsum, 0.5),
        ("argmax", gpufma.argmax, np.argmax, None),
    ]:
        for label, given, axis in (("", x, None), (", rows of 64", x.reshape(-1, 64), 1)):
            case, goal = f"host float64 {name}{label} / NumPy's", None if label else target
            table.speedup(
                case,
                partial(ours, given, axis=axis),
                partial(theirs, given, axis=axis),
                goal,
                lead_in=0.2 * (name == "norm"),
                seconds=0.5,
            )
    for groups in (200, 100_000):
        keys = np.random.default_rng(0).integers(groups, size=N)
        contenders = (partial(function, keys, x) for function in (gpufma.bincount, np.bincount))
        table.speedup(f"host bincount, {groups:,} groups / NumPy's", *contenders, 0.33)


def _beside_scipy(table):
    for each in (5, 100) if (sparse := table.peer("scipy.sparse")) else ():
        data, indices, indptr, x = _sparse(each, N)
        matrix = sparse.csr_array((data, indices, indptr), (len(x), len(x)))
        table.speedup(
            f"host sparse product, {each} a row / SciPy's",
            partial(_product, data, indices, indptr, x),
            partial(matrix.dot, x),
            0.25,
        )


def _beside_numba(table):
    if not table.peer("numba"):
        return
    from . import in_numba

    bodies, image = normal("float64", 4, BODIES), _image("float64", -2, 0.6, 1.3)
    for name, ours, theirs, target in [
        (
            "N-body step",
            partial(accelerations, *bodies),
            partial(in_numba.accelerations, *bodies, SOFTENING),
            0.5,
        ),
        (
            "Mandelbrot",
            partial(mandelbrot, *image, DEPTH),
            partial(in_numba.mandelbrot, image[0], image[1][:, 0], DEPTH),
            1,
        ),
    ]:
        table.speedup(f"host float64 {name} / parallel Numba", ours, theirs, target, lead_in=0.03)


def host_programs(table, device):
    for part in (_beside_numpy, _beside_scipy, _beside_numba):
        part(table)


_squared_distance = gpufma.kernel(lambda x, y: (x - y) * (x - y))


def programs(table, device):
    """On the adapter, each against `sum` of as many terms."""
    count, resident = N // 2, partial(gpufma.asarray, device=device)
    for name in (name for name in table.formats if name in ("float32", "float64")):
        x, y = map(resident, normal(name, 2, count))
        cases = {
            "mean": (gpufma.mean, x),
            "var": (gpufma.var, x),
            "norm": (gpufma.linalg.norm, x),
            "cumsum": (gpufma.cumsum, x),
            "argmax": (gpufma.argmax, x),
            "a fused sum of (x - y)**2": (_squared_distance.sum, x, y),
        }
        for each in (5, 100):
            data, _, indptr, _ = map(resident, _sparse(each, count, name))
            cases[f"sum of segments of {each}"] = (partial(gpufma.sum, segments=indptr), data)
            products = partial(gpufma.vecdot, segments=indptr)
            cases[f"vecdot of segments of {each}"] = (products, data, data[::-1].copy())
        for groups in (200, 100_000):
            keys = resident(np.random.default_rng(0).integers(groups, size=count, dtype=np.int32))
            cases[f"bincount, {groups:,} groups"] = (gpufma.bincount, keys, x)
        for label, call in table.chosen(cases):
            table.speedup(
                f"{name} {label} / sum",
                finished(device, *call),
                finished(device, gpufma.sum, x),
                0.25,
                seconds=0.5,
                rounds=3,
            )
    at_once, deep = (
        tuple(map(resident, _image("float32", *window, 256)))
        for window in ((3, 4, 1), (-0.4, 0.1, 0.3))
    )
    contenders = (finished(device, mandelbrot, *image, DEPTH) for image in (at_once, deep))
    table.speedup("float32 Mandelbrot that escapes at once / a deep one", *contenders, 20, rounds=3)
