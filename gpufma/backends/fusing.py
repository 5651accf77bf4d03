"""Runs a fused reduction on any back end: its program fills a tile, which is reduced at once.

A tile stays in the cache. The program runs as any map does, with its loops, tables and hardware
floats, and all of its outputs share their common work.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gpufma.backends import memory
from gpufma.backends.memory import Resident, View, arranged, within
from gpufma.backends.protocol import Backend, Run, run
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Box
from gpufma.core.rounding import Rounding
from gpufma.core.types import Format
from gpufma.ir.jobs import Aggregate, Fused, Job, Map, Sum
from gpufma.ir.partials import Partial, merged


def _in_turn(work: Callable[[Box], None], boxes: Sequence[Box]) -> None:
    for box in boxes:
        work(box)


class Tiling(NamedTuple):
    """The bytes of a tile of whole rows, and of a part of a longer row."""

    rows_bytes: int
    part_bytes: int
    rounded: Callable[[Partial, Format, Rounding], Bits]  # finishes such a row on the host
    for_each: Callable[[Callable[[Box], None], Sequence[Box]], None] = _in_turn


def _part(x: View, box: Box) -> View:
    """Of an operand that broadcasts, and has either all axes or none."""
    own = tuple([s if n > 1 else slice(0, 1) for s, n in zip(box, x.shape)])
    return within(x, own) if own else x


class Fusion:
    def __init__(self, backend: Backend, job: Fused, kept: int, tiling: Tiling) -> None:
        self._backend, self._job, self._tiling = backend, job, tiling
        self._rows, self._reduced = job.shape[:kept], job.shape[kept:]
        self._term_bytes = sum(element.itemsize for element in job.program.output_types)
        self._map = Map(job.program)
        self._runs: dict[object, Run] = {}

    def _run(self, job: Job, operands: Sequence[View], results: Sequence[View]) -> None:
        key = id(job), *map(memory.layout, (*operands, *results))
        if key not in self._runs:
            self._runs[key] = self._backend.prepare(job, operands, results)
        self._runs[key](operands, results)

    def _operands_of_parts(self, operands: Sequence[View], box: Box) -> list[list[View]]:
        program, shape = self._job.program, blocks.box_shape(box)
        count = len(program.inputs)
        inputs = [
            x if k in program.tables else _part(x, box) for k, x in enumerate(operands[:count])
        ]
        terms = [self._backend.empty(shape, element) for element in program.output_types]
        self._run(self._map, inputs, terms)
        addends = [within(x, box[: len(self._rows)]) for x in operands[count:]]
        return [
            [
                *(terms.pop(0) for _ in range(part.varying)),
                *(addends.pop(0) for _ in part.operands[part.varying :]),
            ]
            for part in self._job.parts
        ]

    def _whole_rows(self, operands: Sequence[View], results: Sequence[View], rows: Box) -> None:
        box = (*rows, *(slice(0, length) for length in self._reduced))
        for part, own, result in zip(
            self._job.parts, self._operands_of_parts(operands, box), results
        ):
            self._run(part, own, [within(result, rows)])

    def _long_row(self, operands: Sequence[View], results: Sequence[View], row: Box) -> None:
        backend, parts, kept = self._backend, self._job.parts, len(row)
        spans = list(blocks.boxes(self._reduced, self._tiling.part_bytes // self._term_bytes))
        sums = [Partial.zero(1) for _ in parts]
        others = [backend.empty((*[1] * kept, len(spans)), part.result) for part in parts]
        for n, span in enumerate(spans):
            for k, (part, own) in enumerate(
                zip(parts, self._operands_of_parts(operands, row + span))
            ):
                if isinstance(part, Sum):
                    job = replace(part, addends=()) if n else part
                    found = backend.partial_sums(job, own[: len(job.operands)], kept)
                    sums[k] = merged([sums[k], found]).carried()
                else:
                    self._run(part, own, [arranged(others[k], operator.itemgetter((..., n)))])
        for part, exact, folded, result in zip(parts, sums, others, results):
            target = within(result, row)
            if isinstance(part, Aggregate):
                run(backend, part.of_results(), [folded], [target])
            else:
                bits = self._tiling.rounded(exact, part.result, part.rounding).reshape(())
                if isinstance(target, Resident):
                    backend.copy(bits, target)
                else:
                    target[...] = bits

    def _at_hand(self, k: int, x: View) -> View:
        """A small operand goes to the back end's memory once, and not with each tile."""
        backend, types = self._backend, self._job.program.input_types
        is_small = x.ndim and x.nbytes <= self._tiling.part_bytes
        if backend.memory == "host" or isinstance(x, Resident) or k >= len(types) or not is_small:
            return x
        moved = backend.empty(x.shape, types[k])
        backend.copy(x, moved)
        return moved

    def __call__(self, given: Sequence[View], results: Sequence[View]) -> None:
        operands = [self._at_hand(k, x) for k, x in enumerate(given)]
        tiling, row_bytes = self._tiling, math.prod(self._reduced) * self._term_bytes
        if row_bytes > tiling.part_bytes:
            for row in blocks.boxes(self._rows, 1):
                self._long_row(operands, results, row)
        else:
            boxes = list(blocks.boxes(self._rows, max(tiling.rows_bytes // row_bytes, 1)))
            tiling.for_each(partial(self._whole_rows, operands, results), boxes)
