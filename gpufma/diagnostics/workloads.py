"""What `gpufma verify` runs beside single operations: each turns rows of hard cases into a job."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gpufma.algorithms.polynomial import polyval
from gpufma.array import operations, reductions
from gpufma.array.array import asarray
from gpufma.array.gather import take
from gpufma.array.grouping import bincount, cumsum
from gpufma.array.hints import NDArray
from gpufma.array.kernel import Kernel
from gpufma.core import cases
from gpufma.core.types import format_of
from gpufma.ir.loops import loop
from gpufma.ir.values import Value
from gpufma.placement.device import HOST, Device

_FEW = 64


def polynomial(x: NDArray, device: Device) -> object:
    return polyval(np.ones(4, x.dtype), x, device=device)


def by_rows(reduction: Callable[..., object], *operands: NDArray, device: Device) -> object:
    return reduction(np.stack(operands, axis=1), axis=1, device=device)


def fma_as_dot(a: NDArray, b: NDArray, c: NDArray, device: Device) -> object:
    return reductions.vecdot(a[:, np.newaxis], b[:, np.newaxis], add=c, device=device)


def long_sum(a: NDArray, device: Device) -> object:
    """Of the finite cases, with the larger half cancelled again."""
    terms = a[operations.isfinite(a, device=HOST)]
    terms = terms[np.argsort(np.abs(terms).view(f"u{a.itemsize}"))]
    cancelled = np.hstack([terms, -terms[len(terms) // 2 :]])
    return reductions.sum(cancelled, keepdims=True, device=device)


def below_powers_of_two(a: NDArray, b: NDArray, device: Device) -> object:
    fmt = format_of(a.dtype)
    terms = cases.below_powers_of_two(fmt, a.view(fmt.bits), b.view(fmt.bits))
    return reductions.sum(terms.view(a.dtype), axis=0, device=device)


def _square(a: NDArray) -> NDArray:
    side = min(math.isqrt(len(a)), 32)
    return a[: side * side].reshape(side, side)


def transposed(a: NDArray, device: Device) -> object:
    """With a view that is transposed, and one that is reversed and broadcast."""
    square = asarray(_square(a), device=device)
    return np.ravel(np.asarray(operations.copysign(square.T, square[::-1, :1])))


def matrix_product(a: NDArray, b: NDArray, device: Device) -> object:
    return np.ravel(reductions.matmul(_square(a), _square(b), device=device))


def _chain(a: Value, b: Value, length: int) -> Value:
    total = a
    for k in range(length):
        total = operations.fma(total, -0.75, b) if k % 2 else operations.fmax(total, a)
    return total


_long_kernel = Kernel(partial(_chain, length=400))
_long_loop = Kernel(lambda a, b: loop(2000, lambda i, state: _chain(state, b, 2), a))


def long_kernel(a: NDArray, b: NDArray, device: Device) -> object:
    return _long_kernel(a[:_FEW], b[:_FEW], device=device)


def long_loop(a: NDArray, b: NDArray, device: Device) -> object:
    return _long_loop(a[:_FEW], b[:_FEW], device=device)


def _keys(a: NDArray, groups: int) -> NDArray:
    return (a.view(f"u{a.itemsize}") % groups).astype(np.int32)


def _cancelling(a: NDArray) -> NDArray:
    """Few of the cases, finite, each of which a later one takes away again."""
    terms = a[operations.isfinite(a, device=HOST)][: 32 * _FEW]
    return np.stack([terms, operations.negative(np.roll(terms, 3), device=HOST)], 1).ravel()


def prefixes(a: NDArray, device: Device) -> object:
    return cumsum(_cancelling(a), device=device)


def in_segments(a: NDArray, device: Device) -> object:
    terms = _cancelling(a)
    offsets = np.minimum(np.arange(_FEW) ** 3 // 50, len(terms))
    return reductions.sum(terms, segments=offsets, device=device)


def in_bins(a: NDArray, device: Device) -> object:
    keys = _keys(a, len(a) // 4 + 1)
    return bincount(keys, device=device), bincount(
        keys, a.astype("f8") if a.dtype.kind in "iu" else a, device=device
    )


def gathered(a: NDArray, device: Device) -> object:
    return take(a, _keys(a, len(a)) - len(a) // 2, device=device)


_searching = Kernel(
    lambda x, y: loop(y.shape[0], lambda i, j: j + 1, np.int32(0), until=lambda j: y[j] > x),
    tables="y",
)


def early_exit(a: NDArray, b: NDArray, device: Device) -> object:
    return _searching(a[:_FEW], b[: 32 * _FEW], device=device)


_difference = Kernel(lambda a, b: a - b)


def fused(a: NDArray, b: NDArray, device: Device) -> object:
    operands = a[:_FEW, np.newaxis], b[:7]
    return [each(*operands, axis=1, device=device) for each in (_difference.sum, _difference.max)]


def statistic(function: Callable[..., object], a: NDArray, b: NDArray, device: Device) -> object:
    """Of few rows, since hard cases are finished one by one."""
    return by_rows(function, a[: 4 * _FEW], b[: 4 * _FEW], device=device)
