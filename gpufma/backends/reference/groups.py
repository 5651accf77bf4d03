"""Prefixes, segments and bins of NumPy arrays. Each term first becomes an exact sum of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gpufma.backends.reference import evaluator
from gpufma.backends.reference.accumulator import tile_sum
from gpufma.backends.reference.rounding import round_partial
from gpufma.backends.reference.summing import tile_terms
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.ir.jobs import Binned, Scan, Segmented, Sum
from gpufma.ir.partials import Partial, merged

_TERMS = 1 << 14  # at a time; each may have 135 digits
_KEYS = 1 << 22


def _each_term(job: Sum, operands: Sequence[Bits]) -> Partial:
    return tile_terms(job, [blocks.packed(x).reshape(-1, 1) for x in operands])


def _scan_rows(job: Sum, rows: Bits, results: Bits) -> None:
    """Of rows along the last axis: one, or else few enough for one tile."""
    before = Partial.zero(1)
    for (span,) in blocks.boxes(rows.shape[-1:], _TERMS):
        shape, terms = rows[..., span].shape, _each_term(job, [rows[..., span]])
        digits = terms.digits.reshape(-1, *shape).cumsum(-1).reshape(terms.digits.shape)
        flags = np.bitwise_or.accumulate(terms.flags.reshape(shape), -1).ravel()
        sums = merged([Partial(terms.base, digits, flags), before])
        results[..., span] = round_partial(sums, job.result, job.rounding).reshape(shape)
        before = Partial(sums.base, sums.digits[:, -1:], sums.flags[-1:]).carried()


def scan(job: Scan, operands: Sequence[Bits], results: Sequence[Bits]) -> None:
    (terms,), (result,), total = operands, results, job.total
    if not isinstance(total, Sum):
        # A cast within cumsum would take a copy.
        evaluator.run(total.program, [terms], [result])
        np.cumsum(result, axis=1, dtype=result.dtype, out=result)
        return
    rows, prefixes = terms.swapaxes(1, 2), result.swapaxes(1, 2)
    for box in blocks.boxes(rows.shape[:2], max(_TERMS // rows.shape[2], 1)):
        _scan_rows(total, rows[box], prefixes[box])


def _segment_sums(job: Sum, rows: Sequence[Bits], offsets: Bits) -> Partial:
    count = len(offsets) - 1
    sums = Partial.zero(count)
    for begin in range(offsets[0], offsets[-1], _TERMS):
        end = min(begin + _TERMS, offsets[-1])
        terms = _each_term(job, [x[begin:end] for x in rows])
        ends = offsets.clip(begin, end) - begin
        filled = np.flatnonzero(np.diff(ends))
        part = Partial(
            terms.base, np.zeros((len(terms.digits), count), np.int64), np.zeros(count, np.uint8)
        )
        part.digits[:, filled] = np.add.reduceat(terms.digits, ends[filled], axis=1)
        part.flags[filled] = np.bitwise_or.reduceat(terms.flags, ends[filled])
        sums = merged([sums, part]).carried()
    return sums


def as_offsets(bits: Bits) -> Bits:
    """Or keys. None is negative, so its bits as they stand are its value."""
    return blocks.packed(bits).view(np.int64) if bits.itemsize == 8 else bits.astype(np.int64)


def segmented(job: Segmented, operands: Sequence[Bits], results: Sequence[Bits]) -> None:
    *arrays, offsets = operands
    total, (result,) = job.total, results
    for row in range(len(result)):
        for (span,) in blocks.boxes(result.shape[1:], _TERMS):
            own = as_offsets(offsets[span.start : span.stop + 1])
            found = [_segment_sums(total, [x[row] for x in arrays[: total.varying]], own)]
            for x, fmt in zip(arrays[total.varying :], total.addends):
                found.append(tile_sum([(blocks.packed(x[row, span, np.newaxis]), fmt)]))
            result[row, span] = round_partial(merged(found), total.result, total.rounding)


def by_sorting(
    total: Sum,
    weights: Bits,
    keys: Bits,
    groups: Bits,
    run: Callable[[Segmented, list[Bits], list[Bits]], None],
) -> Bits:
    """The sums of those groups, which increase and hold all of the keys, as segments."""
    order, result = np.argsort(keys), np.zeros((1, len(groups)), total.result.bits)
    if len(keys):
        offsets = np.append(np.searchsorted(keys[order], groups.astype(keys.dtype)), len(keys))
        run(Segmented(total), [weights[order][np.newaxis], offsets], [result])
    return result[0]


def binned(job: Binned, operands: Sequence[Bits], results: Sequence[Bits]) -> None:
    *weights, keys = operands
    (result,) = results
    result[...] = 0
    if job.total:
        groups = np.unique(keys)
        result[groups] = by_sorting(job.total, weights[0], keys, groups, segmented)
        return
    for box in blocks.boxes(keys.shape, _KEYS):
        own = as_offsets(keys[box])
        if len(result) > _KEYS:
            np.add.at(result, own, np.uint64(1))
        else:
            result += np.bincount(own, minlength=len(result)).astype(np.uint64)
