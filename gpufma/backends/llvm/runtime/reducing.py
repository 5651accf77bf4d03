"""Runs the code of a reduction on NumPy arrays: a fold, and digits for the sums in doubt."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from gpufma.backends.llvm.codegen.digits import grid_of
from gpufma.backends.llvm.codegen.emitter import Processor
from gpufma.backends.llvm.codegen.folding import MAX_LANES, STATE_BYTES, TURNS_BYTES, FoldForm
from gpufma.backends.llvm.codegen.rows import BLOCK, RowPlan
from gpufma.backends.llvm.codegen.walks import SLACK, walk_words
from gpufma.backends.llvm.runtime import threads
from gpufma.backends.llvm.runtime.jit import Library
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.caching import SizedCache
from gpufma.ir.jobs import Sum
from gpufma.ir.partials import Partial, concatenated

# The terms of one task. Fewer than the least do not pay for a thread.
LEAST_TASK, MOST_TASK = 1 << 17, 1 << 21
ROW_COST = 8  # terms that take as long as a row's result
MOST_ROWS = 1 << 16  # of one task
_MOST_PARTS = 1024
_DIGIT_ROWS = 1024  # which have digits at a time
_LONG_ROW = 128

# The operands, and then the result.
Arrays: TypeAlias = Sequence[Bits]


def _is_across(like: Bits, kept: int) -> bool:
    """Whether it is faster to give each lane a row of its own."""
    rows, length = math.prod(like.shape[:kept]), math.prod(like.shape[kept:])
    steps = [
        abs(step) or math.inf if n > 1 else math.inf for step, n in zip(like.strides, like.shape)
    ]
    if length < _LONG_ROW:
        return rows >= 4
    return rows >= 16 and min(steps[:kept]) < min(steps[kept:])


class RowLayout:
    """Of all arrays with the dtypes, shapes and strides of these."""

    def __init__(self, arrays: Arrays) -> None:
        like, kept = arrays[0], arrays[-1].ndim
        self.rows, self.length = arrays[-1].size, math.prod(like.shape[kept:])
        self.is_across = _is_across(like, kept)
        self.is_short = self.rows * (self.length + ROW_COST) <= 2 * LEAST_TASK
        rank = max(like.ndim, 2)
        walks = [
            walk_words(x, axes, rank) for x in arrays for axes in (slice(kept), slice(kept, None))
        ]
        room = 8 * min(max(self.rows, self.length) + MAX_LANES - 1 & -MAX_LANES, BLOCK) + SLACK
        doubts = min(self.rows, MOST_ROWS) + MAX_LANES
        plan = RowPlan(
            across=self.is_across, doubts=doubts, room=room, walk_bytes=8 * len(walks[0])
        )
        words = [*plan, *(word for walk in walks for word in walk)]
        self._plan = struct.pack(f"{len(words)}q", *words)
        self._scratch_bytes = doubts + 64 + room * (len(arrays) + STATE_BYTES // 8) + TURNS_BYTES

    def call(self, entry: Callable[..., int], arrays: Arrays, *words: int) -> Bits | None:
        """A byte of doubt for each row of the call, and then others; None if no row is in doubt."""
        scratch = np.zeros(self._scratch_bytes, np.uint8)
        return scratch if entry(self._plan, (*arrays, scratch), *words) else None


_layouts = SizedCache[RowLayout](1 << 20)


def layout_of(arrays: Arrays) -> RowLayout:
    """It is kept, since making one takes longer than a short job."""
    key = tuple([(x.dtype, x.shape, x.strides) for x in arrays])
    return _layouts.get(key) or _layouts.put(key, RowLayout(arrays), 1 << 10)


def share_of(terms: int) -> int:
    """The terms of one task."""
    return min(max(terms // (2 * threads.cores()), LEAST_TASK), MOST_TASK)


class CompiledFold:
    def __init__(self, processor: Processor, form: FoldForm, library: Library) -> None:
        self._library, self.nbytes = library, library.nbytes
        self._vector_of_sums = form.levels + 1, processor.vector_bytes // 8
        self.whole, self._part, self._conclude = map(library.entry, ("whole", "part", "conclude"))

    def states(self, layout: RowLayout, arrays: Arrays, rows: range, span: int) -> Bits:
        """Of at most BLOCK rows, for each `span` of their terms."""
        begins = range(0, layout.length, span)
        states = np.zeros((len(begins), BLOCK * STATE_BYTES), np.uint8)

        def work(begin: int) -> None:
            end, place = min(begin + span, layout.length), states[begin // span].ctypes.data
            layout.call(self._part, arrays, rows.start, len(rows), begin, end, place)

        threads.for_each(work, begins)
        return states

    def few_terms(self, layout: RowLayout, arrays: Arrays) -> tuple[Bits, Bits]:
        """For each of at most BLOCK rows of a sum, the bits of a few float64, and of as many
        bounds.

        The exact sum is within twice the sum of the bounds of the sum of those terms.
        """
        rows, (parts, lanes) = layout.rows, self._vector_of_sums
        states = self.states(layout, arrays, range(rows), MOST_TASK // rows).view(np.uint64)
        vectors = states[:, : -(-rows // lanes) * parts * lanes].reshape(
            len(states), -1, parts, lanes
        )
        by_row = vectors.transpose(1, 3, 0, 2).reshape(-1, len(states), parts)[:rows]
        return by_row[..., :-1], by_row[..., -1]

    def in_parts(self, layout: RowLayout, arrays: Arrays, rows: range, span: int) -> Bits | None:
        states = self.states(layout, arrays, rows, span)
        return layout.call(
            self._conclude, arrays, rows.start, len(rows), states.ctypes.data, len(states)
        )

    def run(
        self,
        layout: RowLayout,
        arrays: Arrays,
        settle: Callable[[Bits], None],
        chosen: Bits | None = None,
    ) -> None:
        """Write the results of the `chosen` rows, or of all. `settle` gets those in doubt."""
        count, length = layout.rows if chosen is None else len(chosen), layout.length
        together = min(count, BLOCK) if layout.is_across and chosen is None else 1
        share = share_of(count * (length + ROW_COST))
        is_cut = together * length > 2 * share
        most = 0 if is_cut else min(share // (length + ROW_COST), MOST_ROWS)
        step = together * max(most // together, 1)
        span = max(share_of(together * length) // together, length // _MOST_PARTS)
        span = span + MAX_LANES & -MAX_LANES

        def work(first: int) -> None:
            size = min(step, count - first)
            if is_cut:
                row = first if chosen is None else int(chosen[first])
                doubts = self.in_parts(layout, arrays, range(row, row + size), span)
            else:
                listed = 0 if chosen is None else chosen[first:].ctypes.data
                doubts = layout.call(self.whole, arrays, first, size, length, listed)
            if doubts is not None:
                places = np.flatnonzero(doubts[:size]) + first
                settle(places if chosen is None else chosen[places])

        each_task(work, range(0, count, step), is_cut)


def each_task(work: Callable[[int], None], tasks: range, has_threads: bool) -> None:
    """If a task `has_threads` of its own, this thread takes all, and so sees Ctrl-C in time."""
    if has_threads or len(tasks) == 1:
        for task in tasks:
            work(task)
    else:
        threads.for_each(work, tasks)


def carry(digits: Bits) -> None:
    """Make room for more terms in rows of digits, each of which ends in its flags."""
    carries = digits[..., :-2] >> 32
    digits[..., :-2] -= carries << 32
    digits[..., 1:-1] += carries


class CompiledDigits:
    def __init__(self, job: Sum, library: Library) -> None:
        self._library, self.nbytes, self._grid = library, library.nbytes, grid_of(job)
        self._deposit, self._settle = map(library.entry, ("deposit", "settle"))

    def _deposited(
        self, layout: RowLayout, arrays: Arrays, chosen: Bits, bounds: Bits, addends: bool
    ) -> Bits:
        digits = np.zeros((len(chosen), self._grid.digits + 1), np.int64)
        lists = chosen.ctypes.data, len(chosen), bounds.ctypes.data
        layout.call(self._deposit, arrays, *lists, addends, digits.ctypes.data)
        return digits

    def settle_between(self, layout: RowLayout, arrays: Arrays, chosen: Bits, bounds: Bits) -> None:
        """As `settle`, on this thread. Each row has two bounds, at most `MOST_TASK` apart."""
        for (part,) in blocks.boxes(chosen.shape, _DIGIT_ROWS):
            rows = chosen[part]
            digits = self._deposited(layout, arrays, rows, bounds[part], True)
            layout.call(self._settle, arrays, rows.ctypes.data, len(rows), digits.ctypes.data)

    def digits(self, layout: RowLayout, arrays: Arrays, chosen: Bits) -> Bits:
        """For each of those rows, its digits and then its flags."""
        length, found = layout.length, []
        span = max(share_of(len(chosen) * length) // len(chosen), BLOCK) & -MAX_LANES

        def work(begin: int) -> None:
            bounds = np.full((len(chosen), 2), (begin, min(begin + span, length)))
            found.append(self._deposited(layout, arrays, chosen, bounds, not begin))

        # One round is too short to overflow a digit.
        for first in range(0, length, 32 * span):
            each_task(work, range(first, min(first + 32 * span, length), span), False)
            total, *others = found
            for other in others:
                total[:, :-1] += other[:, :-1]
                total[:, -1] |= other[:, -1]
            if others:
                carry(total)
            found[:] = [total]
        return found[0]

    def _step(self, layout: RowLayout) -> int:
        return min(max(LEAST_TASK // layout.length, 1), _DIGIT_ROWS)

    def settle(self, layout: RowLayout, arrays: Arrays, chosen: Bits) -> None:
        """Write the exact results of those rows, which are a contiguous array of int64."""
        step = self._step(layout)

        def work(first: int) -> None:
            rows = chosen[first : first + step]
            digits = self.digits(layout, arrays, rows)
            layout.call(self._settle, arrays, rows.ctypes.data, len(rows), digits.ctypes.data)

        each_task(work, range(0, len(chosen), step), layout.length > MOST_TASK)

    def partial(self, layout: RowLayout, arrays: Arrays) -> Partial:
        """The exact sums of all rows."""
        found = []
        for first in range(0, layout.rows, step := self._step(layout)):
            digits = self.digits(layout, arrays, np.arange(first, min(first + step, layout.rows))).T
            found.append(
                Partial(self._grid.base, digits[:-1], digits[-1].astype(np.uint8)).trimmed()
            )
        return concatenated(found)
