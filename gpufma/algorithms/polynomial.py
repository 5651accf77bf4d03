"""Compensated Horner evaluation, after Graillat, Langlois and Louvet."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpufma.algorithms.double_word import DoubleWord
from gpufma.array.array import Array
from gpufma.array.casting import astype
from gpufma.array.hints import NDArray, Operand, Target, of_two_arrays
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import to_numpy
from gpufma.array.operations import add, fma, isfinite, two_prod, two_sum, where
from gpufma.core.types import format_of, promote
from gpufma.ir.loops import loop
from gpufma.ir.pairs import Pair, PairType
from gpufma.ir.tables import Table, TracedTable
from gpufma.ir.trees import leaves
from gpufma.ir.values import Value, active, current
from gpufma.placement.selection import DeviceSpec


def _step(state: Sequence[Value], x: Value, coefficient: Value) -> Sequence[Value]:
    value, correction = state
    product, product_error = two_prod(value, x)
    value, sum_error = two_sum(product, coefficient)
    return value, fma(correction, x, product_error + sum_error)


def _corrected(value: Value, correction: Value) -> Value:
    """After an overflow the correction means nothing, and a zero one must not change a sign."""
    return where(isfinite(correction) & (correction != 0), add(value, correction), add(value, -0.0))


@BuiltIn
def _by_table(coefficients: TracedTable, degree: int, x: Value) -> Value:
    start, _ = active().alike(coefficients.at(0), x)
    first: Sequence[Any] = start, 0.0
    return _corrected(*loop(degree, lambda i, state: _step(state, x, coefficients.at(i, 1)), first))


@BuiltIn
def _by_two_tables(
    highs: TracedTable, lows: TracedTable, degree: int, x: Value | DoubleWord
) -> DoubleWord:
    def coefficient(index: Value | int, offset: int = 0) -> DoubleWord:
        return DoubleWord(highs.at(index, offset), lows.at(index, offset))

    start = where(True, coefficient(0), x)  # in the format of both
    return loop(degree, lambda i, total: total * x + coefficient(i, 1), start)


def _unrolled(coefficients: Any, x: Any) -> object:
    first, *rest = list(coefficients) or [0]
    pairs = [value for value in (x, first, *rest) if isinstance(value, Pair)]
    if pairs:
        start = where(True, first, where(True, x, pairs[0]))
        return functools.reduce(lambda total, coefficient: total * x + coefficient, rest, start)
    state: Sequence[Any] = active().alike(first, x)[0], 0.0
    for coefficient in rest:
        state = _step(state, x, coefficient)
    return _corrected(*state)


def _as_double_words(coefficients: Operand, x: Operand) -> object:
    """Numbers in a list fill both words, in the widest format of the double words in the call."""
    if not isinstance(coefficients, list | tuple):
        return coefficients if isinstance(coefficients, Pair) else astype(coefficients, DoubleWord)
    words = (value.dtype.word for value in (x, *coefficients) if isinstance(value, DoubleWord))
    dtype = PairType(DoubleWord, promote(words))
    pairs = [astype(coefficient, dtype) for coefficient in coefficients]
    return DoubleWord._from_words(
        *(
            np.array([np.asarray(leaves(pair)[k]) for pair in pairs], dtype.word.dtype)
            for k in (0, 1)
        )
    )


def _vector(vector: object) -> Array | NDArray:
    vector = vector if isinstance(vector, Array) else to_numpy(vector)
    if vector.ndim != 1:
        raise ValueError(f"coefficients must be a vector, not of shape {vector.shape}")
    format_of(vector.dtype)
    return vector if vector.size else np.zeros(1, vector.dtype)


@of_two_arrays
def polyval(
    coefficients: Operand, x: Operand, /, *, out: Target | None = None, device: DeviceSpec = None
) -> object:
    """The polynomial at `x`, as accurate as Horner's rule in twice the precision, then rounded.

    Coefficients come highest power first. For degree n and unit roundoff u, and unless something
    underflows, the relative error is at most u + (2nu / (1 - 2nu))**2 times the condition number.

    If `x` or a coefficient is a `DoubleWord`, so is the result. Its relative error is at most
    (1 + 8.01u**2)**n - 1 times the condition number.
    """
    if current.trace is not None:
        return _unrolled(coefficients, x)
    items = coefficients if isinstance(coefficients, list | tuple) else [coefficients]
    if any(isinstance(value, Pair) for value in (x, *items)):
        highs, lows = map(_vector, leaves(_as_double_words(coefficients, x)))
        return _by_two_tables(Table(highs), Table(lows), len(highs) - 1, x, out=out, device=device)
    vector = _vector(coefficients)
    return _by_table(Table(vector), len(vector) - 1, x, out=out, device=device)
