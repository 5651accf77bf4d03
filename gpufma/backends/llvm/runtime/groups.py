"""Runs the code of segments, scans and bins on NumPy arrays, and settles what is in doubt."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpufma.backends.llvm.codegen.digits import grid_of
from gpufma.backends.llvm.codegen.folding import MAX_LANES, FoldForm
from gpufma.backends.llvm.codegen.groups import BIN_WORDS
from gpufma.backends.llvm.codegen.rows import BLOCK
from gpufma.backends.llvm.runtime import reducing, threads
from gpufma.backends.llvm.runtime.jit import Library
from gpufma.backends.llvm.runtime.reducing import (
    ROW_COST,
    CompiledDigits,
    CompiledFold,
    each_task,
    layout_of,
    share_of,
)
from gpufma.backends.reference.groups import as_offsets, by_sorting
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.types import FLOAT64
from gpufma.ir.jobs import Job, Sum

TABLE_BYTES = 1 << 27  # the most that the bins of all threads take at a time
_WIDE = 16  # runs of a scan that are worth a lane each
_KEYS = 1 << 22  # that are looked up at a time


class Helpers(NamedTuple):
    """What these jobs need of their back end. Only the calling thread may ask: a self-check holds
    the compiler's lock while it waits for the others.
    """

    fold: Callable[[FoldForm], CompiledFold]
    digits: Callable[[Sum], CompiledDigits]
    prefixes: Callable[[Sum], Library]
    run: Callable[[Job, Sequence[Bits], Sequence[Bits]], None]


class CompiledGroups(ABC):
    def __init__(self, form: FoldForm, library: Library, helpers: Helpers) -> None:
        assert isinstance(form.job, Sum)
        self._form, self._job, self._library, self._helpers = form, form.job, library, helpers
        self.nbytes = library.nbytes

    @abstractmethod
    def __call__(self, operands: Sequence[Bits], results: Sequence[Bits]) -> None: ...


def _native(x: Bits) -> Bits:
    return x if x.dtype.isnative else np.broadcast_to(blocks.packed(blocks.unexpanded(x)), x.shape)


class CompiledSegments(CompiledGroups):
    def _tasks(self, offsets: Bits) -> list[tuple[int, int]]:
        """Ranges of segments, with about equal numbers of terms."""
        count = len(offsets) - 1
        share = share_of(int(offsets[-1] - offsets[0]) + ROW_COST * count)
        by_terms = offsets.searchsorted(np.arange(offsets[0] + share, offsets[-1], share))
        by_rows = range(0, count, min(share // ROW_COST, reducing.MOST_ROWS))
        return list(itertools.pairwise(sorted({*by_terms.tolist(), *by_rows, count})))

    def __call__(self, operands: Sequence[Bits], results: Sequence[Bits]) -> None:
        job, (result,), entry = self._job, results, self._library.entry("segments")
        terms, addends = list(map(_native, operands[: job.varying])), operands[job.varying : -1]
        offsets, (rows, count) = as_offsets(operands[-1]), result.shape
        shape, longest = (rows, count, terms[0].shape[1]), reducing.MOST_TASK
        arrays = [*(np.broadcast_to(x[:, np.newaxis], shape) for x in terms), *addends, result]
        layout, tasks, digits = layout_of(arrays), self._tasks(offsets), self._helpers.digits(job)

        def work(number: int) -> None:
            row, (begin, end) = number // len(tasks), tasks[number % len(tasks)]
            own, first = offsets[begin : end + 1], row * count + begin
            doubts = layout.call(entry, arrays, first, end - begin, own.ctypes.data, longest)
            if doubts is not None:
                places = np.flatnonzero(doubts[: end - begin] & (np.diff(own) <= longest))
                bounds = np.stack([own[places], own[places + 1]], axis=1)
                digits.settle_between(layout, arrays, places + first, bounds)

        each_task(work, range(rows * len(tasks)), shape[2] < reducing.LEAST_TASK // 8)
        # Only the last segment of a task can be so long that it needs threads of its own.
        for _, end in tasks:
            if offsets[end] - offsets[end - 1] > longest:
                span = slice(offsets[end - 1], offsets[end])
                own = [*(x[:, span] for x in terms), *(x[:, end - 1] for x in addends)]
                self._helpers.run(job, own, [result[:, end - 1]])


class CompiledScan(CompiledGroups):
    def __init__(self, form: FoldForm, library: Library, helpers: Helpers) -> None:
        super().__init__(form, library, helpers)
        self._exact = helpers.prefixes(self._job)
        self.nbytes += self._exact.nbytes

    def _settle(self, terms: Bits, result: Bits, stop: int | None = None) -> None:
        """Of runs along the last axis, up to the element `stop`."""
        arrays, digits = [terms, result], np.zeros(grid_of(self._job).digits + 1, np.int64)
        layout, entry = layout_of(arrays), self._exact.entry("prefixes")
        for (span,) in blocks.boxes((stop or terms.size,), reducing.LEAST_TASK):
            layout.call(entry, arrays, span.start, span.stop, terms.shape[-1], digits.ctypes.data)
            reducing.carry(digits)

    def _across(self, terms: Bits, result: Bits) -> None:
        (outer, length, inner), arrays = terms.shape, [terms, result]
        layout, entry, strips = layout_of(arrays), self._library.entry("across"), -(-inner // BLOCK)
        together = max(share_of(terms.size) // (length * min(inner, BLOCK)), 1)

        def work(first: int) -> None:
            for k, strip in (
                divmod(n, strips) for n in range(first, min(first + together, outer * strips))
            ):
                span = slice(strip * BLOCK, min((strip + 1) * BLOCK, inner))
                start, count = k * length * inner + span.start, span.stop - span.start
                if layout.call(entry, arrays, start, count, length, inner) is not None:
                    self._settle(terms[k, :, span].T, result[k, :, span].T)

        each_task(work, range(0, outer * strips, together), False)

    def _whole_runs(self, terms: Bits, result: Bits) -> None:
        length, entry = terms.shape[-1], self._library.entry("along")
        boxes = list(blocks.boxes(terms.shape[:-1], max(share_of(terms.size) // length, 1)))

        def work(k: int) -> None:
            arrays = [terms[boxes[k]], result[boxes[k]]]
            if layout_of(arrays).call(entry, arrays, 0, arrays[0].size, length, 0, 0) is not None:
                self._settle(arrays[0], arrays[1])

        each_task(work, range(len(boxes)), False)

    def _long_run(self, terms: Bits, result: Bits) -> None:
        """A first pass sums each task's terms, so that the tasks need not wait for each other."""
        length, arrays, entry = len(terms), [terms, result], self._library.entry("along")
        span = max(share_of(length), length // 1024) + MAX_LANES & -MAX_LANES
        before = [terms[: (length - 1) // span * span], result[0, ...]]
        earlier = self._helpers.fold(self._form).states(layout_of(before), before, range(1), span)
        layout, doubtful = layout_of(arrays), [0]

        def work(begin: int) -> None:
            end, parts = min(begin + span, length), begin // span
            if (
                layout.call(entry, arrays, begin, end, length, earlier.ctypes.data, parts)
                is not None
            ):
                doubtful.append(end)

        threads.for_each(work, range(0, length, span))
        if max(doubtful):
            self._settle(terms, result, max(doubtful))

    def __call__(self, operands: Sequence[Bits], results: Sequence[Bits]) -> None:
        (terms,), (result,) = operands, results
        outer, length, inner = terms.shape
        if inner >= _WIDE and length * inner >= BLOCK and length <= reducing.LEAST_TASK:
            self._across(terms, result)
        elif length > 2 * share_of(terms.size):
            for k, j in np.ndindex(outer, inner):
                self._long_run(terms[k, :, j], result[k, :, j])
        else:
            self._whole_runs(terms.swapaxes(1, 2), result.swapaxes(1, 2))


class CompiledBins(CompiledGroups):
    def _tables(self, weights: Bits, keys: Bits, bins: slice, count: int) -> Bits:
        """Each thread fills its own."""
        tables = np.zeros((count, bins.stop - bins.start, BIN_WORDS), np.uint64)
        tables[..., 0] = tables[..., self._form.levels] = FLOAT64.sign
        arrays = [weights, np.empty((), self._job.result.bits)]
        entry = self._library.entry("scatter")
        layout, span = layout_of(arrays), min(-(-len(keys) // count), reducing.MOST_TASK)

        def work(begin: int) -> None:
            own = begin, min(begin + span, len(keys)), tables[begin // span % count].ctypes.data
            layout.call(
                entry, arrays, keys.ctypes.data, keys.strides[0], *own, bins.start, tables.shape[1]
            )

        for first in range(0, len(keys), span * count):
            each_task(work, range(first, min(first + span * count, len(keys)), span), False)
        return tables

    def _settle(self, weights: Bits, keys: Bits, result: Bits) -> None:
        is_open = result == ~result.dtype.type(0)
        chosen = np.concatenate([is_open[keys[box]] for box in blocks.boxes(keys.shape, _KEYS)])
        groups = np.flatnonzero(is_open)
        result[groups] = by_sorting(
            self._job, weights[chosen], keys[chosen], groups, self._helpers.run
        )

    def __call__(self, operands: Sequence[Bits], results: Sequence[Bits]) -> None:
        weights, keys, (result,) = operands[0], _native(operands[1]), results
        # A table is worth having only if it gets more terms than it has bins.
        count = max(min(threads.cores(), len(keys) // max(2 * len(result), reducing.LEAST_TASK)), 1)
        arrays = [np.broadcast_to(weights[:1], (len(result), 1)), result]
        layout, entry, in_doubt = layout_of(arrays), self._library.entry("collect"), False
        for (bins,) in blocks.boxes(result.shape, TABLE_BYTES // (8 * BIN_WORDS * count)):
            tables = self._tables(weights, keys, bins, count)
            words = bins.start, tables.shape[1], tables.ctypes.data, count, tables.strides[0]
            in_doubt |= layout.call(entry, arrays, *words) is not None
        if in_doubt:
            self._settle(weights, keys, result)
