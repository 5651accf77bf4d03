"""The back end of the host. Where it has no right machine code, the reference takes the job."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import cast

import numpy as np

from gpufma.backends import memory
from gpufma.backends.llvm import checks
from gpufma.backends.llvm.codegen.emitter import Processor
from gpufma.backends.llvm.codegen.folds import levels_to_hold
from gpufma.backends.llvm.codegen.maps import MapForm
from gpufma.backends.llvm.codegen.rows import BLOCK
from gpufma.backends.llvm.compiler import Compiler
from gpufma.backends.llvm.runtime import matrices
from gpufma.backends.llvm.runtime.jit import CannotCompile
from gpufma.backends.llvm.runtime.mapping import MapRun
from gpufma.backends.llvm.runtime.reducing import LEAST_TASK, MOST_TASK, Arrays, RowLayout
from gpufma.backends.memory import View
from gpufma.backends.protocol import Run
from gpufma.backends.reference.backend import ReferenceBackend
from gpufma.backends.reference.evaluator import HostRun
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64
from gpufma.ir.jobs import Contraction, Job, Map, Reduction, Sum
from gpufma.ir.partials import Partial, concatenated
from gpufma.ir.program import Program, identity

_OF_FLOAT64 = Sum(identity(FLOAT64), ((0,),), (), FLOAT64, Rounding.NEAREST_EVEN)


class LlvmBackend(ReferenceBackend):
    """By default it compiles for the processor that it runs on."""

    def __init__(self, processor: Processor | None = None) -> None:
        self.compiler = Compiler(processor)
        self._trusts_blas = lru_cache(maxsize=256)(self._passes_with_blas)

    def _map(self, program: Program, inputs: Sequence[Bits], outputs: Sequence[Bits]) -> MapRun:
        scalars = frozenset(k for k, x in enumerate(inputs) if not x.ndim) - program.tables
        return MapRun(self.compiler.map(MapForm(program, scalars)), inputs, outputs)

    def _settle(self, job: Reduction, layout: RowLayout, arrays: Arrays, chosen: Bits) -> None:
        try:
            self.compiler.digits(cast(Sum, job)).settle(layout, arrays, chosen)
        except CannotCompile:
            for place in (
                zip(*np.unravel_index(chosen, arrays[-1].shape)) if arrays[-1].ndim else [()]
            ):
                *row, result = (x[(*place, ...)] for x in arrays)
                super().prepare(job, row, [result])(row, [result])

    def _reduction(self, job: Reduction, operands: Sequence[Bits], result: Bits) -> HostRun:
        fold, layout = self.compiler.fold(job), RowLayout([*operands, result])
        rows, length = layout.rows, layout.length

        def run(operands: Sequence[Bits], results: Sequence[Bits]) -> None:
            arrays = [*operands, *results]
            fold.run(layout, arrays, partial(self._settle, job, layout, arrays))

        def in_one_task(operands: Sequence[Bits], results: Sequence[Bits]) -> None:
            arrays = [*operands, *results]
            doubts = layout.call(fold.whole, arrays, 0, rows, length, 0)
            if doubts is not None:
                self._settle(job, layout, arrays, np.flatnonzero(doubts[:rows]))

        return in_one_task if rows * (length + 8) <= 2 * LEAST_TASK else run

    def _contraction(self, job: Contraction) -> HostRun:
        fold = self.compiler.fold(job)
        maps: dict[object, Run] = {}
        layouts: dict[object, RowLayout] = {}

        def run_map(program: Program, inputs: Sequence[Bits], outputs: Sequence[Bits]) -> None:
            key = (program, *map(memory.layout, (*inputs, *outputs)))
            if key not in maps:
                maps[key] = self.prepare(Map(program), inputs, outputs)
            maps[key](inputs, outputs)

        def settle(tile: Arrays, chosen: Bits) -> None:
            key = tuple(map(memory.layout, tile))
            layout = layouts[key] = layouts.get(key) or RowLayout(tile)
            are_few = 4 * len(chosen) < layout.rows  # a chosen row takes longer than one among all
            fold.run(
                layout, tile, partial(self._settle, job, layout, tile), chosen if are_few else None
            )

        return lambda operands, results: matrices.multiply(
            job, run_map, operands, results[0], settle
        )

    def _passes_with_blas(self, job: Contraction) -> bool:
        try:
            checks.check_contraction(job, self._contraction(job))
        except CannotCompile:
            return False
        return True

    def prepare(self, job: Job, operands: Sequence[View], results: Sequence[View]) -> Run:
        inputs, outputs = cast("tuple[list[Bits], list[Bits]]", (operands, results))
        try:
            if isinstance(job, Map):
                return cast(Run, self._map(job.program, inputs, outputs))
            if (
                isinstance(job, Contraction)
                and matrices.pays(job, inputs[0].shape)
                and self._trusts_blas(job)
            ):
                return cast(Run, self._contraction(job))
            return cast(Run, self._reduction(job, inputs, outputs[0]))
        except CannotCompile:
            return super().prepare(job, operands, results)

    def _as_few_terms(self, job: Sum, layout: RowLayout, arrays: Arrays) -> Bits | None:
        """For each of a few long rows, float64 terms with the same exact sum, if a fold finds any.

        A row of zeros has none, since the signs of its terms matter.
        """
        if layout.rows > BLOCK or layout.length < 2 * BLOCK or job.addends:
            return None
        fold, lanes = (
            self.compiler.fold(job, levels_to_hold),
            self.compiler.processor.vector_bytes // 8,
        )
        states = fold.states(layout, arrays, range(layout.rows), MOST_TASK // layout.rows).view(
            np.uint64
        )
        shape = len(states), -(-layout.rows // lanes), levels_to_hold(job) + 1, lanes
        by_lane = states[:, : math.prod(shape[1:])].reshape(shape).transpose(1, 3, 0, 2)
        by_row = by_lane.reshape(-1, *by_lane.shape[2:])[: layout.rows]
        sums, bounds = by_row[..., :-1], by_row[..., -1]
        return None if bounds.any() or not (sums << 1).any(axis=(1, 2)).all() else sums

    def partial_sums(self, job: Sum, operands: Sequence[View], kept: int) -> Partial:
        unused = np.broadcast_to(job.result.bits.type(0), operands[0].shape[:kept])
        arrays = [*cast("list[Bits]", operands), unused]
        try:
            terms = self._as_few_terms(job, RowLayout(arrays), arrays)
            exact = job if terms is None else _OF_FLOAT64
            arrays = arrays if terms is None else [terms, np.empty(len(terms))]
            return concatenated(
                list(self.compiler.digits(exact).partials(RowLayout(arrays), arrays))
            )
        except CannotCompile:
            return super().partial_sums(job, operands, kept)
