"""Exact sums and dot products."""

import math
from functools import partial

import numpy as np

import gpufma

from .timing import N, finished, normal

SHAPES = {
    "rows of three": ((N // 3, 3), 1),
    "three rows": ((3, N // 3), 1),
    "first axis of a square": ((2896, 2896), 0),
}


def by_xsum(xsum, values):
    accumulator = xsum.xsum_large_accumulator()
    xsum.xsum_add(accumulator, values)
    return xsum.xsum_round(accumulator)


def reductions(table, device):
    host = gpufma.get_device("host")
    x, y = normal(np.float32, 2, N)
    doubles = normal(np.float64, N)
    products = x.astype(np.float64) * y
    xsum = table.peer("xsum")
    for place in (device, host):
        on = partial(gpufma.asarray, device=place)
        long_dot = finished(place, gpufma.dot, on(x), on(y))
        long_sum = finished(place, gpufma.sum, on(doubles))
        target = 10 if place is device else None
        table.speedup(
            f"float32 dot, {place.kind} / math.fsum of the products",
            long_dot,
            partial(math.fsum, products),
            target,
            rounds=3,
        )
        table.speedup(
            f"float64 sum, {place.kind} / math.fsum",
            long_sum,
            partial(math.fsum, doubles),
            8 if place is device else 10,
            rounds=3,
        )
        if xsum:
            table.speedup(
                f"float64 sum, {place.kind} / xsum",
                long_sum,
                partial(by_xsum, xsum, doubles),
                20 if place.kind == "gpu" else None,
            )
        for label, (shape, axis) in SHAPES.items():
            a, b, c = (on(v[: math.prod(shape)].reshape(shape)) for v in (x, y, doubles))
            table.speedup(
                f"float32 vecdot, {place.kind}, {label} / one long vector",
                finished(place, gpufma.vecdot, a, b, axis=axis),
                long_dot,
                0.25,
            )
            table.speedup(
                f"float64 sum, {place.kind}, {label} / one long vector",
                finished(place, gpufma.sum, c, axis=axis),
                long_sum,
                0.25,
            )
