"""The back end of the host. Where it has no right machine code, the reference takes the job."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache, partial
from typing import cast

import numpy as np

from gpufma.backends import checking, memory, protocol
from gpufma.backends.fusing import Fusion, Tiling
from gpufma.backends.llvm import checks
from gpufma.backends.llvm.codegen import digits, groups
from gpufma.backends.llvm.codegen.emitter import Module, Processor
from gpufma.backends.llvm.codegen.folding import FoldForm
from gpufma.backends.llvm.codegen.folds import levels_to_hold, levels_to_round
from gpufma.backends.llvm.codegen.maps import MapForm
from gpufma.backends.llvm.codegen.rows import BLOCK
from gpufma.backends.llvm.codegen.walks import Shared
from gpufma.backends.llvm.compiler import Compiler
from gpufma.backends.llvm.runtime import matrices, threads
from gpufma.backends.llvm.runtime.groups import (
    CompiledBins,
    CompiledGroups,
    CompiledScan,
    CompiledSegments,
    Helpers,
)
from gpufma.backends.llvm.runtime.jit import CannotCompile, Library
from gpufma.backends.llvm.runtime.mapping import MapRun
from gpufma.backends.llvm.runtime.reducing import Arrays, RowLayout, layout_of
from gpufma.backends.memory import View
from gpufma.backends.protocol import Run
from gpufma.backends.reference.backend import ReferenceBackend
from gpufma.backends.reference.evaluator import HostRun
from gpufma.backends.reference.rounding import round_partial
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import to_fraction
from gpufma.core.types import FLOAT64
from gpufma.ir.jobs import Binned, Contraction, Fused, Job, Map, Reduction, Scan, Segmented, Sum
from gpufma.ir.partials import Partial
from gpufma.ir.program import Program, identity

_OF_FLOAT64 = Sum(identity(FLOAT64), ((0,),), (), FLOAT64, Rounding.NEAREST_EVEN)


_GROUPS: dict[type, tuple[type[CompiledGroups], Callable[[Module, FoldForm, Shared], None]]] = {
    Scan: (CompiledScan, groups.write_scan),
    Segmented: (CompiledSegments, groups.write_segments),
    Binned: (CompiledBins, groups.write_bins),
}


class LlvmBackend(ReferenceBackend):
    """By default it compiles for the processor that it runs on."""

    tiling = Tiling(1 << 20, 1 << 23, round_partial, threads.for_each)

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
            for index in chosen:
                place = np.unravel_index(index, arrays[-1].shape)
                *row, result = (x[(*place, ...)] for x in arrays)
                super().prepare(job, row, [result])(row, [result])

    def _reduction(self, job: Reduction, operands: Sequence[Bits], result: Bits) -> HostRun:
        fold, layout = self.compiler.fold(job), layout_of([*operands, result])
        rows, length = layout.rows, layout.length

        def run(operands: Sequence[Bits], results: Sequence[Bits]) -> None:
            arrays = [*operands, *results]
            fold.run(layout, arrays, partial(self._settle, job, layout, arrays))

        def in_one_task(operands: Sequence[Bits], results: Sequence[Bits]) -> None:
            arrays = [*operands, *results]
            doubts = layout.call(fold.whole, arrays, 0, rows, length, 0)
            if doubts is not None:
                self._settle(job, layout, arrays, np.flatnonzero(doubts[:rows]))

        return in_one_task if layout.is_short else run

    def _contraction(self, job: Contraction) -> HostRun:
        fold = self.compiler.fold(job)
        maps: dict[object, Run] = {}

        def run_map(program: Program, inputs: Sequence[Bits], outputs: Sequence[Bits]) -> None:
            key = (program, *map(memory.layout, (*inputs, *outputs)))
            if key not in maps:
                maps[key] = self.prepare(Map(program), inputs, outputs)
            maps[key](inputs, outputs)

        def settle(tile: Arrays, chosen: Bits) -> None:
            layout = layout_of(tile)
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

    def _prefixes(self, job: Sum) -> Library:
        """The check of a scan has sums in doubt, and so speaks for this code."""
        return self.compiler.written(digits.write_prefixes, job)

    def _groups(self, job: Scan | Segmented | Binned) -> CompiledGroups:
        assert isinstance(job.total, Sum)
        kind, write = _GROUPS[type(job)]
        # A long prefix is often far smaller than the errors of one sum.
        form = FoldForm(job.total, 2 if isinstance(job, Scan) else levels_to_round(job.total))
        compiler, run = self.compiler, partial(protocol.run, self)
        helpers = Helpers(compiler.fold_of, compiler.digits, self._prefixes, run)
        compiled = kind(form, compiler.written(write, form), helpers)
        if fault := checking.group_fault(
            job, BLOCK, lambda operands, result: compiled(operands, [result])
        ):
            raise CannotCompile(f"the machine code {fault}")
        return compiled

    def _fused(self, job: Fused, operands: Sequence[Bits], result: Bits) -> Run:
        """One result of straight code needs no tile: its fold applies the program."""
        program, (part, *others) = job.program, job.parts
        is_straight = (
            program.inputs and not (program.loops or program.tables) and program.signal is None
        )
        if others or not is_straight or not part.program.is_identity:
            return Fusion(self, job, result.ndim, self.tiling)

        def whole(given: Sequence[Bits]) -> list[Bits]:
            count = len(program.inputs)
            return [*(np.broadcast_to(x, job.shape) for x in given[:count]), *given[count:]]

        run = self._reduction(replace(part, program=program), whole(operands), result)
        return cast(Run, lambda given, results: run(whole(given), results))

    def prepare(self, job: Job, operands: Sequence[View], results: Sequence[View]) -> Run:
        inputs, outputs = cast("tuple[list[Bits], list[Bits]]", (operands, results))
        try:
            if isinstance(job, Map):
                return cast(Run, self._map(job.program, inputs, outputs))
            if isinstance(job, Fused):
                return self._fused(job, inputs, outputs[0])
            if isinstance(job, Scan | Segmented | Binned):
                if not isinstance(job.total, Sum):  # NumPy's own integers are exact and fast
                    return super().prepare(job, operands, results)
                return cast(Run, self.compiler.cached(self._groups, job))
            if (
                isinstance(job, Contraction)
                and matrices.pays(job, inputs[0].shape)
                and self._trusts_blas(job)
            ):
                return cast(Run, self._contraction(job))
            return cast(Run, self._reduction(job, inputs, outputs[0]))
        except CannotCompile:
            return super().prepare(job, operands, results)

    def _of_few_terms(
        self, job: Sum, layout: RowLayout, arrays: Arrays, is_rough: bool
    ) -> Partial | None:
        """None if the fold lost too much, or a row is all zeros, whose signs matter."""
        form = FoldForm(job.plain(), 2 if is_rough else levels_to_hold(job), is_rough)
        terms, bounds = self.compiler.fold_of(form).few_terms(layout, arrays)
        greatest = (bounds & FLOAT64.magnitude).max(axis=1)
        if (
            greatest.max() >= (FLOAT64.infinity if is_rough else 1)
            or not (terms << 1).any(axis=(1, 2)).all()
        ):
            return None
        few = [terms, np.empty(len(terms))]
        sums = self.compiler.digits(_OF_FLOAT64).partial(layout_of(few), few)
        if is_rough:
            # Two more digits make the unit far smaller than any error that matters.
            base = sums.base - 2
            sums = Partial(base, sums.widened(base, sums.base + len(sums.digits)), sums.flags)
            scale = 2 * bounds.shape[1] / Fraction(2) ** (32 * base)
            sums.errors = [
                math.ceil(to_fraction(bits, FLOAT64) * scale) for bits in greatest.tolist()
            ]
        return sums

    def partial_sums(
        self, job: Sum, operands: Sequence[View], kept: int, may_err: bool = False
    ) -> Partial:
        unused = np.broadcast_to(job.result.bits.type(0), operands[0].shape[:kept])
        arrays = [*cast("list[Bits]", operands), unused]
        layout = layout_of(arrays)
        try:
            is_long = layout.rows <= BLOCK and layout.length >= 2 * BLOCK and not job.addends
            sums = self._of_few_terms(job, layout, arrays, may_err) if is_long else None
            return sums or self.compiler.digits(job).partial(layout, arrays)
        except CannotCompile:
            return super().partial_sums(job, operands, kept)
