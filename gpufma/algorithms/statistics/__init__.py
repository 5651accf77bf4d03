"""`mean`, `var`, `std` and `norm`: each the exact value, rounded once.

All follow from the count, the sum and the sum of squares of a row. Many short rows first get
`estimates`; a few long ones, and whatever those leave in doubt, are finished from exact `moments`.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpufma.algorithms.statistics import estimates
from gpufma.algorithms.statistics.moments import Moments, Rows, Statistic
from gpufma.array import labels, plugins
from gpufma.array.arranging import permute_dims
from gpufma.array.array import Array, asarray
from gpufma.array.call import device_for
from gpufma.array.fused import sum_type
from gpufma.array.hints import Axes, DTypeLike, Operand, RoundingName, of_one_array
from gpufma.array.masking import checked_mask
from gpufma.array.operands import as_array, is_lazy, python_number
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.rounding import parse_rounding
from gpufma.core.types import FLOAT64, Format
from gpufma.ir.pairs import PairType, element_type
from gpufma.ir.trees import leaves, rebuild
from gpufma.ir.values import current, no_reductions
from gpufma.placement.selection import DeviceSpec

# Finishing a row exactly takes as long as adding up thousands of terms.
_FEW_ROWS, _LONG_ROW = 8, 1 << 14
_EXACT_ROWS, _GATHERED_TERMS = 1 << 12, 1 << 22  # at a time


def _finished(statistic: Statistic, rows: Rows) -> list[Bits]:
    if not statistic.pair:
        ends = [
            moments.finished() for moments in Moments.of(statistic, rows, "close").at_both_ends()
        ]
        low, high = (words[0].view(statistic.result.bits) for words in (ends[0], ends[-1]))
        if len(ends) == 1 or ((low == high) & (low & statistic.result.magnitude != 0)).all():
            return ends[0]
    return Moments.of(statistic, rows).finished()


def _exactly(statistic: Statistic, rows: Rows) -> list[Bits]:
    """The words of all results, as NumPy's."""
    words = [np.empty(rows.shape, element.dtype) for element in leaves(statistic.types)]
    for box in blocks.boxes(rows.shape, _EXACT_ROWS) if math.prod(rows.shape) else ():
        for word, found in zip(words, _finished(statistic, rows.at((*box, ...)))):
            blocks.within(word, box)[...] = found
    return words


def _cheaply(statistic: Statistic, rows: Rows) -> Bits:
    result, doubts = estimates.estimated(statistic, rows)
    places = np.flatnonzero(doubts)
    for (span,) in (
        blocks.boxes(places.shape, _GATHERED_TERMS // rows.length) if len(places) else ()
    ):
        key = np.unravel_index(places[span], rows.shape)
        (result[key],) = _exactly(statistic, rows.at(key))
    return result


def of_rows(statistic: Statistic, rows: Rows) -> object:
    """Its words are NumPy's."""
    is_worthwhile = math.prod(rows.shape) > _FEW_ROWS and 0 < rows.length < _LONG_ROW
    has_exact_divisor = statistic.ddof.denominator == 1 and abs(statistic.ddof) <= _LONG_ROW
    if is_worthwhile and has_exact_divisor and not statistic.pair:
        return _cheaply(statistic, rows)
    return rebuild(statistic.types, iter(_exactly(statistic, rows)))


def _statistic(
    name: str,
    given: Operand,
    axis: Axes,
    keepdims: bool,
    dtype: DTypeLike | None,
    where: Operand | None,
    ddof: float,
    rounding: RoundingName,
    device: DeviceSpec,
) -> object:
    if current.trace is not None:
        raise no_reductions(name)
    labels.require_broadcast_alike(map(labels.axes_of, (given, where)))
    x, mode = as_array(given), parse_rounding(rounding)
    own = element_type(x.dtype)
    fmt, pair = sum_type(own if isinstance(own, Format | PairType) else FLOAT64, dtype, mode)
    if not math.isfinite(ddof):
        raise ValueError(f"ddof must be finite, not {ddof}")
    statistic = Statistic(name, Fraction(python_number(ddof)), fmt, pair, mode)
    reduced = sorted(range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim))
    kept = [k for k in range(x.ndim) if k not in reduced]
    arrays = [x] if where is None else [x, checked_mask(where, x.shape)]
    if reduced and reduced[0] < len(kept):
        arrays = [permute_dims(array, kept + reduced) for array in arrays]
    rows, words = Rows(arrays, len(kept), device), leaves(arrays)
    if any(map(is_lazy, words)):
        result: Any = plugins.LAZY_ARRAYS.loaded.statistic(statistic, rows)
    else:
        result = of_rows(statistic, rows)
        if resident := [word for word in words if isinstance(word, Array)]:
            result = asarray(result, device=device_for(resident, device))
    if keepdims:
        result = result.reshape([n if k in kept else 1 for k, n in enumerate(x.shape)])
    return result[()] if isinstance(leaves(result)[0], np.ndarray) else result


@of_one_array
def mean(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    where: Operand | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The exact mean along `axis`, or of all, rounded once to `dtype`; NaN of no elements.

    That is by default the format of `x`, or float64 for integers and masks. Only elements count
    where the mask `where` is true. On an adapter, the call waits for the device.
    """
    return _statistic("mean", x, axis, keepdims, dtype, where, 0, rounding, device)


@of_one_array
def var(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    where: Operand | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The exact `sum((x - mean(x))**2) / (n - ddof)`, rounded once. Otherwise as `mean`."""
    return _statistic("var", x, axis, keepdims, dtype, where, ddof, rounding, device)


@of_one_array
def std(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    where: Operand | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The square root of the exact variance, rounded once. Otherwise as `var`."""
    return _statistic("std", x, axis, keepdims, dtype, where, ddof, rounding, device)


@of_one_array
def norm(
    x: Operand,
    /,
    ord: object = None,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> object:
    """The exact `sqrt(sum(x**2))`, rounded once: the Euclidean norm, or over two axes Frobenius's.

    `ord` may only name that. Otherwise as `mean`.
    """
    if ord is not None and current.trace is None:
        count = as_array(x).ndim if axis is None else np.size(axis)
        if (ord, count) not in ((2, 1), ("fro", 2)):
            raise ValueError(
                f"gpufma has only the Euclidean and the Frobenius norm, not ord={ord!r} of a "
                f"{'vector' if count == 1 else 'matrix'}; for a vector's 1 and inf norms, write "
                "gpufma.sum(abs(x)) and gpufma.max(abs(x))"
            )
    return _statistic("norm", x, axis, keepdims, dtype, None, 0, rounding, device)
