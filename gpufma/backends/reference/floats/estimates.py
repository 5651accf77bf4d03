"""Sums of narrow formats in plain float64, with an error bound that mostly settles their rounding.

Products of such operands are exact in float64, and far from the ends of its range. Adding them in
any order errs by less than 2**-53 of their magnitudes for each addition that a term goes through.
Every bound here is twice that, which also covers the roundings in the bound itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpufma.backends.reference.accumulator import Factor
from gpufma.backends.reference.floats import floating, matrix
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import Format
from gpufma.ir.jobs import Sum

_EPSILON = 2.0**-52
_RUN = 512  # terms that are added up first, which keeps the bound of a long sum small
_SHORT = 16  # a sum of fewer single values is too often an exact tie


class Estimate(NamedTuple):
    """Each exact sum is within `error` of `value`. A NaN value is certain."""

    value: Bits
    error: Bits


def _unknown(count: int) -> Estimate:
    return Estimate(np.zeros(count), np.full(count, np.inf))


def doubting_nan(estimate: Estimate) -> Estimate:
    """With every special value in doubt, and out of the way of other terms' infinities."""
    special = ~np.isfinite(estimate.value)
    return _unknown(len(special)) if special.any() else estimate


def applies(job: Sum, length: int) -> bool:
    narrow = all(fmt.width < 64 for fmt in (*job.factors, *job.addends, job.result))
    return narrow and (length >= _SHORT or len(job.terms[0]) == 2)


@np.errstate(all="ignore")
def of_tile(factors: Sequence[Factor], axis: int) -> Estimate:
    """As `accumulator.tile_sum`, for factors of one shape."""
    if not floating.is_ieee():
        return _unknown(factors[0][0].shape[1 - axis])
    terms = floating.widen(*factors[0])
    for factor in factors[1:]:
        terms *= floating.widen(*factor)
    length = terms.shape[axis]
    runs = terms if length <= 2 * _RUN else np.add.reduceat(terms, np.arange(0, length, _RUN), axis)
    additions = runs.shape[axis] + _RUN * (runs is not terms)
    value = np.add.reduce(runs, axis)
    return Estimate(value, np.add.reduce(np.abs(terms, out=terms), axis) * (additions * _EPSILON))


@np.errstate(all="ignore")
def of_matrices(first: Factor, second: Factor) -> Estimate:
    """As `matrix.tile_product`. The magnitudes add up to at most the product of the norms."""
    left, right = matrix.widened(first, second)
    rows, columns = np.einsum("ij,ij->i", left, left), np.einsum("ij,ij->j", right, right)
    if not (floating.is_ieee() and np.isfinite(rows.max() + columns.max())):
        return _unknown(len(rows) * len(columns))
    # The library's own threads may round in any direction, which doubles the error.
    error = np.outer(np.sqrt(rows) * (2 * len(right) * _EPSILON), np.sqrt(columns))
    return Estimate((left @ right).reshape(-1), error.reshape(-1))


@np.errstate(all="ignore")
def merged(estimates: list[Estimate]) -> Estimate:
    (value, error), *others = estimates
    if not floating.is_ieee():
        return _unknown(len(value))
    for other in others:
        value = value + other.value
        error = error + other.error + np.abs(value) * _EPSILON
    return Estimate(value, error)


@np.errstate(all="ignore")
def rounded(estimate: Estimate, fmt: Format, mode: Rounding) -> tuple[Bits, Bits]:
    """The bits of each sum, and where they are in doubt, as those of a zero or an infinity are."""
    value, error = estimate
    reach = np.abs(value) * _EPSILON + (error + 2.0**-1000)
    low, high = (floating.narrow(end, fmt, mode) for end in (value - reach, value + reach))
    doubtful = low != high if floating.is_ieee() else np.ones(len(value), bool)
    return floating.canonical(high, fmt), doubtful
