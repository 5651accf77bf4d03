"""Compensated Horner evaluation, after Graillat, Langlois and Louvet."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpufma.algorithms.error_free import alike, two_prod, two_sum
from gpufma.array.array import Array
from gpufma.array.call import DeviceSpec
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import to_numpy
from gpufma.array.operations import add, fma, isfinite, where
from gpufma.formats import format_of
from gpufma.program.loops import loop
from gpufma.program.structure import Pair
from gpufma.program.tracing import Table, current


def _step(state: Any, x: Any, coefficient: Any) -> Any:
    value, correction = state
    product, product_error = two_prod(value, x)
    value, sum_error = two_sum(product, coefficient)
    return value, fma(correction, x, product_error + sum_error)


def _corrected(value: Any, correction: Any) -> Any:
    """After an overflow the correction means nothing, and a zero one must not change a sign."""
    return where(isfinite(correction) & (correction != 0), add(value, correction), add(value, -0.0))


@BuiltIn
def _by_table(coefficients: Table, degree: int, x: Any) -> Any:
    start, _ = alike(coefficients.at(0), x)
    return _corrected(
        *loop(degree, lambda i, state: _step(state, x, coefficients.at(i, 1)), (start, 0.0))
    )


def _unrolled(coefficients: Any, x: Any) -> Any:
    first, *rest = list(coefficients) or [0]
    state = alike(first, x)[0], 0.0
    for coefficient in rest:
        state = _step(state, x, coefficient)
    return _corrected(*state)


def polyval(coefficients: Any, x: Any, /, *, out: Any = None, device: DeviceSpec = None) -> Any:
    """The polynomial at `x`, as accurate as Horner's rule in twice the precision, then rounded.

    Coefficients come highest power first. For degree n and unit roundoff u, and unless something
    underflows, the relative error is at most u + (2nu / (1 - 2nu))**2 times the condition number.
    """
    if isinstance(x, Pair) or isinstance(coefficients, Pair):
        raise TypeError(
            "polyval takes plain floats; for a DoubleWord, write Horner's rule in a kernel"
        )
    if current.trace is not None:
        return _unrolled(coefficients, x)
    vector = coefficients if isinstance(coefficients, Array) else to_numpy(coefficients)
    if vector.ndim != 1:
        raise ValueError(f"coefficients must be a vector, not of shape {vector.shape}")
    format_of(vector.dtype)
    if not vector.size:
        vector = np.zeros(1, vector.dtype)
    return _by_table(Table(vector), len(vector) - 1, x, out=out, device=device)
