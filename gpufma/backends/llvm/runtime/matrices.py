"""Matrix products through BLAS in float64, with error bounds that settle nearly all roundings.

The bounds hold for any order of additions, and whatever the modes of the library's threads: each
operation errs by at most EPSILON, and nothing that matters is near the subnormals.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64, Format
from gpufma.ir.jobs import Contraction
from gpufma.ir.program import Program
from gpufma.ir.tracing import trace_function
from gpufma.ir.values import Value, active
from gpufma.ops.arithmetic import ADD
from gpufma.ops.error_free import TWO_SUM

SIDE, DEPTH = 1024, 2048  # of a tile
EPSILON = math.ldexp(1, -52)
_SLACK = 1.001  # covers the roundings in a bound itself
# Rows and columns are cut as if they were at least 2**-_RANGE, and in doubt above 2**_RANGE.
_RANGE = 400

# Runs a program on inputs and outputs.
Mapper: TypeAlias = Callable[[Program, Sequence[Bits], Sequence[Bits]], None]


def pays(job: Contraction, shape: blocks.Shape) -> bool:
    """Whether it is large enough, given the shape of its operands."""
    rows, columns, depth = shape[-3:]
    return (
        len(job.terms) == 1 and min(rows, columns, depth) >= 8 and rows * columns * depth >= 1 << 16
    )


class Estimate(NamedTuple):
    """Each exact product is within its row's bound times its column's of the sum of the pieces."""

    pieces: Sequence[Bits]
    row_bounds: Bits
    column_bounds: Bits


def _bits(x: Bits) -> Bits:
    return x.view(np.uint64)


def _widened(x: Value) -> Value:
    return active().convert(x, FLOAT64, Rounding.NEAREST_EVEN)


@cache
def _widening(fmt: Format) -> Program:
    return trace_function(_widened, [fmt]).program


def _spans(depth: int) -> list[slice]:
    return [span for (span,) in blocks.boxes((depth,), DEPTH)]


def _workspace(*shapes: blocks.Shape) -> list[Bits]:
    """Arrays in one allocation. The C library keeps that for the next call, where it would give
    several smaller ones back to the system.
    """
    ends = list(itertools.accumulate(map(math.prod, shapes), initial=0))
    whole = np.empty(ends[-1])
    return [whole[a:b].reshape(shape) for shape, a, b in zip(shapes, ends, ends[1:])]


def _multiply_into(total: Bits, x: Bits, y: Bits, span: slice) -> None:
    if span.start:
        total += x @ y
    else:
        np.matmul(x, y, out=total)


def _of_narrow(run: Mapper, left: Bits, right: Bits, formats: Sequence[Format]) -> Estimate:
    """Products are exact, and their magnitudes add up to at most the product of the norms."""
    (rows, depth), columns = left.shape, right.shape[1]
    most = min(depth, DEPTH)
    total, x_room, y_room = _workspace((rows, columns), (rows, most), (most, columns))
    row_squares, column_squares = np.zeros(rows), np.zeros(columns)
    for span in _spans(depth):
        x, y = x_room[:, : span.stop - span.start], y_room[: span.stop - span.start]
        run(_widening(formats[0]), [left[:, span]], [_bits(x)])
        run(_widening(formats[1]), [right[span]], [_bits(y)])
        row_squares += np.vecdot(x, x)
        column_squares += np.einsum("ij,ij->j", y, y)
        _multiply_into(total, x, y, span)
    additions = most + depth // DEPTH
    return Estimate(
        [total], np.sqrt(row_squares) * (additions * EPSILON * _SLACK), np.sqrt(column_squares)
    )


@cache
def _cutting(fmt: Format, is_right: bool) -> Program:
    """Adding and subtracting a shifter rounds to a multiple of that shifter's last place."""

    def cut(given: Value, coarse: Value, fine: Value) -> Sequence[Value]:
        x = _widened(given)
        first = (x + coarse) - coarse
        rest = x - first
        second = (rest + fine) - fine
        return (
            (second, first, rest - second, rest, x) if is_right else (first, second, rest - second)
        )

    return trace_function(cut, [fmt, FLOAT64, FLOAT64]).program


def _scales(x: Bits, fmt: Format, axis: int) -> Bits:
    """Powers of two above every magnitude along an axis; NaN where they are out of range."""
    signed = x.view(x.dtype.str.replace("u", "i"))
    # The greatest bits are those of the most negative number, and as signed the most positive.
    ends = x.max(axis, keepdims=True), signed.max(axis, keepdims=True).view(fmt.bits)
    fields = (np.maximum(*(end & fmt.magnitude for end in ends)) >> fmt.fraction_bits).astype(
        np.int32
    )
    exponents = np.clip(fields - (fmt.bias - 1), -_RANGE, _RANGE)
    return np.where(
        (exponents < _RANGE) & (fields < fmt.max_field), np.ldexp(1.0, exponents), np.nan
    )


def _of_float64(run: Mapper, left: Bits, right: Bits, formats: Sequence[Format]) -> Estimate:
    """Each row is cut in three, x = x1 + x2 + x3, and so is each column.

    In units of its scale, x1 is a multiple of 2**-width, x2 one of 2**(-2 * width), and so on. Then
    x1 y1 and x1 y2 + x2 y1 are exact in any order. The rest is x1 y3 + x2 (y2 + y3) + x3 y, in
    which the magnitudes of one term add up to at most 1.25 * 2**(-2 * width).
    """
    (rows, depth), columns = left.shape, right.shape[1]
    width = (FLOAT64.precision - (depth - 1).bit_length()) // 2
    scales = _scales(left, formats[0], 1), _scales(right, formats[1], 0)
    shifters = [
        [_bits(scale * math.ldexp(1.5, 52 - k * width)) for k in (1, 2)] for scale in scales
    ]
    most = min(depth, DEPTH)
    pieces, x_room, y_room = _workspace((3, rows, columns), (rows, 3 * most), (5 * most, columns))
    for span in _spans(depth):
        n = span.stop - span.start
        x, y = x_room[:, : 3 * n], y_room[: 5 * n]
        run(
            _cutting(formats[0], False),
            [left[:, span], *shifters[0]],
            np.hsplit(_bits(x), 3),
        )
        run(_cutting(formats[1], True), [right[span], *shifters[1]], np.vsplit(_bits(y), 5))
        for piece, count, first in zip(pieces, (1, 2, 3), (1, 0, 2)):
            _multiply_into(piece, x[:, : count * n], y[first * n :][: count * n], span)
    additions = 3 * most + depth // DEPTH
    bound = math.ldexp(1.25 * _SLACK * additions * EPSILON * depth, -2 * width)
    return Estimate(list(pieces), scales[0].ravel() * bound, scales[1].ravel())


@lru_cache(maxsize=256)
def _rounding(job: Contraction, pieces: int) -> Program:
    """Rounds both ends of the interval. A zero is in doubt too, since its sign is not known."""

    def rounded(
        row_bound: Value, column_bound: Value, high: Value, *terms: Value
    ) -> Sequence[Value]:
        trace, reach = active(), row_bound * column_bound
        low = trace.typed(0, FLOAT64)
        for term in terms:
            high, error = trace(TWO_SUM, high, _widened(term))
            low += error
            reach += abs(low) * (2 * EPSILON)
        if job.result is FLOAT64:
            ends = [
                trace(ADD, high, end, rounding=job.rounding) for end in (low - reach, low + reach)
            ]
        else:
            reach += abs(high) * (2 * EPSILON)
            ends = [
                trace.convert(high + end, job.result, job.rounding)
                for end in (low - reach, low + reach)
            ]
        return ends[0], (ends[0] != ends[1]) | (ends[0] == 0)

    return trace_function(rounded, [FLOAT64] * (2 + pieces) + list(job.addends)).program


def _settle_zeros(job: Contraction, left: Bits, right: Bits, result: Bits, doubts: Bits) -> None:
    """Where every product has a zero factor, as is common in sparse and triangular matrices.

    Two products of small integers count the other terms, and the balance of all terms' signs.
    """
    others, balance = np.zeros((2, *result.shape))
    for span in _spans(depth := left.shape[1]):
        parts = list(zip((left[:, span], right[span]), job.factors))
        others += np.matmul(*((x & fmt.magnitude != 0).astype(np.float32) for x, fmt in parts))
        balance += np.matmul(
            *(np.float32(1) - 2 * (x >= fmt.sign).view(np.int8) for x, fmt in parts)
        )
    negative = balance < depth if job.rounding == Rounding.DOWN else balance == -depth
    is_zero = others == 0
    np.copyto(result, negative * job.result.bits.type(job.result.sign), where=is_zero)
    doubts &= ~is_zero


def _with_rows_packed(x: Bits) -> Bits:
    """A strip at a time, whose cache lines are used up before they are evicted."""
    if x.size > 4 * SIDE * DEPTH:
        return x
    packed = np.empty(x.shape, x.dtype)
    for (strip,) in blocks.boxes(x.shape[1:], 64):
        packed[:, strip] = x[:, strip]
    return packed


@np.errstate(all="ignore")
def multiply(
    job: Contraction,
    run: Mapper,
    operands: Sequence[Bits],
    result: Bits,
    settle: Callable[[Sequence[Bits], Bits], None],
) -> None:
    """`settle` gets the operands and the result of a tile, and the places of its doubtful sums."""
    estimator = _of_float64 if FLOAT64 in (*job.factors, job.result) else _of_narrow
    sides = ([side for (side,) in blocks.boxes((n,), SIDE)] for n in result.shape[-2:])
    for box in itertools.product(*map(range, result.shape[:-2]), *sides):
        tile = [blocks.within(x, cast(blocks.Box, box)) for x in (*operands, result)]
        left, right = tile[0][:, 0], tile[1][0].T
        pieces, row_bounds, column_bounds = estimator(run, left, right, job.factors)
        doubts = np.empty(tile[-1].shape, bool)
        inputs = [_bits(x) for x in (row_bounds[:, np.newaxis], column_bounds, *pieces)]
        run(_rounding(job, len(pieces)), [*inputs, *tile[2:-1]], [tile[-1], doubts])
        # A special value in a row or a column makes its bound NaN or infinite.
        are_many = 16 * np.count_nonzero(doubts) > doubts.size and not job.addends
        if are_many and np.isfinite(row_bounds.max() + column_bounds.max()):
            _settle_zeros(job, left, right, tile[-1], doubts)
        places = np.flatnonzero(doubts)
        if len(places) > len(column_bounds) and tile[1].strides[-1] != tile[1].itemsize:
            tile[1] = np.broadcast_to(_with_rows_packed(tile[1][0]), tile[1].shape)
        if len(places):
            settle(tile, places)
