"""Cuts the sums over NumPy arrays into tiles, and adds up what a method makes of each."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from gpufma.backends.memory import View
from gpufma.backends.reference import evaluator, threads
from gpufma.backends.reference.accumulator import MAX_TERMS, Factor
from gpufma.backends.reference.floats import matrix
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Box
from gpufma.ir.jobs import Contraction, Sum

# Sums of a wide range have up to 135 digits each, which bounds how many a tile may have.
_MAX_SUMS = 1 << 16

# What a method makes of a tile's sums.
Sums = TypeVar("Sums")


@dataclass(frozen=True)
class Method(Generic[Sums]):
    """How the sums of a tile are formed and merged: exactly, or as estimates."""

    of_tile: Callable[[Sequence[Factor], int], Sums]
    of_matrices: Callable[[Factor, Factor], Sums]
    merged: Callable[[list[Sums]], Sums]
    carried: Callable[[Sums], Sums]  # ready for many more to be added
    of_low_words: Callable[[Sums], Sums]  # with no say in which special value the sum is


class _Rows(Generic[Sums]):
    """The sums of one box of the result, while their tiles come in from several threads."""

    def __init__(self, method: Method[Sums], box: Box, tiles: int) -> None:
        self._method = method
        self.box = box
        self._waiting = tiles
        self._partials: list[Sums] = []
        self._lock = threading.Lock()

    def add(self, partial: Sums) -> Sums | None:
        """The total, once the last tile is in."""
        with self._lock:
            self._partials.append(partial)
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


class Tiling(Generic[Sums]):
    """Of all operands with the shape and strides of `like`, for results of `kept` axes.

    Unless the job is a contraction, each box of the result is one run of its C order.
    """

    def __init__(self, method: Method[Sums], job: Sum, like: View, kept: int) -> None:
        self._method, self._job = method, job
        self._factors, self._varying = job.factors, job.varying
        self._rows, reduced = like.shape[:kept], like.shape[kept:]
        self._length, total = math.prod(reduced), math.prod(self._rows)
        strides = [
            abs(s) or math.inf if n > 1 else math.inf for s, n in zip(like.strides, like.shape)
        ]
        self._across = min(strides[:kept], default=math.inf) < min(strides[kept:], default=math.inf)
        along = min(max(MAX_TERMS // self._length, 1), _MAX_SUMS)
        self._count = min(total, MAX_TERMS // 32) if self._across else along
        self._by_matrices = isinstance(job, Contraction) and matrix.pays(like.shape)
        self._reduced = reduced
        self._span = matrix.DEPTH if self._by_matrices else MAX_TERMS // self._count
        self._whole = next(blocks.boxes(self._rows, total))
        self._is_one_tile = (
            total <= self._count and self._length <= self._span and not self._by_matrices
        )

    def _boxes(self) -> Iterator[Box]:
        if not self._by_matrices:
            return blocks.boxes(self._rows, self._count)
        steps = [1] * (len(self._rows) - 2) + [matrix.SIDE] * 2
        pieces = (
            [part for (part,) in blocks.boxes((n,), step)] for n, step in zip(self._rows, steps)
        )
        return itertools.product(*pieces)

    def _sums(self, parts: Sequence[Bits]) -> Sums:
        """Of one tile of the varying operands, and of any addends that follow them."""
        method, job, formats, shape = self._method, self._job, self._factors, parts[0].shape
        count = math.prod(shape[: len(self._rows)])
        # NumPy is fast only along the last axis, so the longer side goes there.
        axis = int(parts[0].size >= count * count or (not self._across and self._length >= 64))
        if self._by_matrices:
            batch = (0,) * (len(shape) - 3)
            found = [
                method.of_matrices(*[(parts[k][batch], formats[k]) for k in t]) for t in job.terms
            ]
            axis = 0
        else:
            tiles = evaluator.mapped(
                job.program, [_tile(x, count, axis) for x in parts[: self._varying]]
            )
            found = [method.of_tile([(tiles[k], formats[k]) for k in t], axis) for t in job.terms]
        if len(found) > 1 and len(job.terms[0]) == 2:
            found[1:] = map(method.of_low_words, found[1:])
        for addend, fmt in zip(parts[self._varying :], job.addends):
            found.append(method.of_tile([(_tile(addend, count, axis), fmt)], axis))
        return found[0] if len(found) == 1 else method.merged(found)

    def accumulate(self, views: Sequence[Bits], emit: Callable[[Box, Sums], None]) -> None:
        """`emit` is called, from any thread, with each box of the result and its sums."""
        if self._is_one_tile:
            emit(self._whole, self._sums(views))
            return
        spans = list(blocks.boxes(self._reduced, self._span))
        boxes = (_Rows(self._method, box, len(spans)) for box in self._boxes())
        tiles = ((pending, span) for pending in boxes for span in spans)

        def work(tile: tuple[_Rows[Sums], Box]) -> None:
            pending, span = tile
            parts = [view[pending.box + span] for view in views[: self._varying]]
            if span is spans[0]:
                parts += [blocks.within(view, pending.box) for view in views[self._varying :]]
            total = pending.add(self._sums(parts))
            if total is not None:
                emit(pending.box, total)

        if self._by_matrices or views[0].size <= MAX_TERMS:  # BLAS has threads of its own
            for tile in tiles:
                work(tile)
        else:
            threads.for_each(work, tiles)
