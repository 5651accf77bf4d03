"""Cuts the sums over NumPy arrays into tiles, and adds up what a method makes of each."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gpufma.backends.reference import threads
from gpufma.backends.reference.accumulator import MAX_TERMS, Factor
from gpufma.backends.reference.floats import matrix
from gpufma.core import blocks
from gpufma.core.blocks import Box
from gpufma.core.types import Bits
from gpufma.ir.jobs import Sum

# Sums of a wide range have up to 135 digits each, which bounds how many a tile may have.
_MAX_SUMS = 1 << 16

# Is called, from any thread, with each box of the result and its sums.
Emit = Callable[[Box, Any], None]


class Method(NamedTuple):
    """How the sums of a tile are formed and merged: exactly, or as estimates."""

    of_tile: Callable[[Sequence[Factor], int], Any]
    of_matrices: Callable[[Factor, Factor], Any]
    merged: Callable[[list[Any]], Any]
    carried: Callable[[Any], Any]  # ready for many more to be added
    of_low_words: Callable[[Any], Any]  # with no say in which special value the sum is


class _Rows:
    """The sums of one box of the result, while their tiles come in from several threads."""

    def __init__(self, method: Method, box: Box, tiles: int) -> None:
        self._method = method
        self.box = box
        self._waiting = tiles
        self._partials: list[Any] = []
        self._lock = threading.Lock()

    def add(self, partials: list[Any]) -> Any:
        """The total, once the last tile is in."""
        with self._lock:
            self._partials += partials
            self._waiting -= 1
            if len(self._partials) > 1 and (len(self._partials) >= 16 or not self._waiting):
                self._partials = [self._method.merged(self._partials)]
                if self._waiting:
                    self._partials = [self._method.carried(self._partials[0])]
            return None if self._waiting else self._partials[0]


def _tile(view: Bits, count: int, axis: int) -> Bits:
    """A part of an operand as `count` sums, with its terms along `axis`."""
    flat = view.reshape(count, -1)
    flat = flat if axis else flat.T
    if flat.strides[1] in (0, flat.itemsize) and flat.dtype.isnative and flat.flags.aligned:
        return flat
    return blocks.packed(flat)


def _terms(method: Method, job: Sum, partials: list[Any]) -> list[Any]:
    """From one partial for each term."""
    products = len(job.terms[0]) == 2
    return [partials[0], *map(method.of_low_words, partials[1:])] if products else partials


def _by_matrices(method: Method, job: Sum, views: Sequence[Bits], emit: Emit) -> None:
    *batches, rows, columns, length = views[0].shape

    def pieces(total: int, step: int) -> list[slice]:
        return [part for (part,) in blocks.boxes((total,), step)]

    def product(term: tuple[int, ...], tile: Box) -> Any:
        factors = [(views[k][tile][(0,) * len(batches)], job.operands[k]) for k in term]
        return method.of_matrices(*factors)

    spans = pieces(length, matrix.DEPTH)
    for box in itertools.product(
        *(pieces(n, 1) for n in batches), pieces(rows, matrix.SIDE), pieces(columns, matrix.SIDE)
    ):
        pending, count = _Rows(method, box, len(spans)), math.prod(blocks.box_shape(box))
        partials = _addend_sums(method, job, views, box, count, 0)
        for span in spans:
            terms = _terms(method, job, [product(term, (*box, span)) for term in job.terms])
            found = pending.add([*partials, *terms])
            partials = []
            if found is not None:
                emit(box, found)


def _addend_sums(
    method: Method, job: Sum, views: Sequence[Bits], box: Box, count: int, axis: int
) -> list[Any]:
    addends = zip(views[job.varying :], job.operands[job.varying :])
    return [
        method.of_tile([(_tile(blocks.within(view, box), count, axis), fmt)], axis)
        for view, fmt in addends
    ]


def by_rows(method: Method, job: Sum, views: Sequence[Bits], kept: int, emit: Emit) -> None:
    """Each box is one run of the result's C order."""
    rows, reduced = views[0].shape[:kept], views[0].shape[kept:]
    length, total = math.prod(reduced), math.prod(rows)
    strides = [
        abs(s) or math.inf if n > 1 else math.inf for s, n in zip(views[0].strides, views[0].shape)
    ]
    across = min(strides[:kept], default=math.inf) < min(strides[kept:], default=math.inf)
    count = min(total, MAX_TERMS // 32) if across else min(max(MAX_TERMS // length, 1), _MAX_SUMS)
    spans = list(blocks.boxes(reduced, MAX_TERMS // count))

    def tiles() -> Iterator[tuple[_Rows, Box]]:
        for box in blocks.boxes(rows, count):
            pending = _Rows(method, box, len(spans))
            yield from ((pending, span) for span in spans)

    def work(item: tuple[_Rows, Box]) -> None:
        pending, span = item
        sums = math.prod(blocks.box_shape(pending.box))
        # NumPy is fast only along the last axis, so the longer side goes there.
        axis = int(math.prod(blocks.box_shape(span)) >= sums or (not across and length >= 64))
        parts = [_tile(view[pending.box + span], sums, axis) for view in views[: job.varying]]
        partials = [
            method.of_tile([(parts[k], job.operands[k]) for k in term], axis) for term in job.terms
        ]
        partials = _terms(method, job, partials)
        if span is spans[0]:
            partials += _addend_sums(method, job, views, pending.box, sums, axis)
        found = pending.add(partials)
        if found is not None:
            emit(pending.box, found)

    if total * length <= MAX_TERMS:
        for item in tiles():
            work(item)
    else:
        threads.for_each(work, tiles())


def accumulate(method: Method, job: Sum, views: Sequence[Bits], kept: int, emit: Emit) -> None:
    if matrix.applies(job, views, kept):
        _by_matrices(method, job, views, emit)
    else:
        by_rows(method, job, views, kept, emit)
