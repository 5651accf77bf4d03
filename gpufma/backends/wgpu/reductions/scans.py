"""Runs scans on an adapter: the totals of pieces, a scan of those, and then each piece again."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import cache

from gpufma.backends.memory import Resident, View, within
from gpufma.backends.wgpu.codegen.group_shaders import (
    INTEGER_PIECE,
    PART,
    PIECE,
    integer_scan_shader,
    prefix_shader,
)
from gpufma.backends.wgpu.codegen.sum_shader import SumForm, grid_of
from gpufma.backends.wgpu.compiler import Compiler
from gpufma.backends.wgpu.reductions.stages import Stages, offset_of
from gpufma.backends.wgpu.runtime import streaming
from gpufma.backends.wgpu.runtime.compiled_sum import cost_of
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.tiles import Target, Tile
from gpufma.core import blocks
from gpufma.core.blocks import Box
from gpufma.core.types import UINT32, Type, require_integer
from gpufma.ir.jobs import Aggregate, Scan, Sum
from gpufma.ir.program import Program, identity
from gpufma.ir.tracing import trace_function

_NO_COLUMN = 0xFFFFFFFF
_PER_INTEGER = 150  # instructions, with the memory that they move


def _tiles(operand: View, result: View, most: int) -> Iterator[tuple[View, View, bool]]:
    """With the scanned axis last. A tile has whole rows, or else continues the one before."""
    rows, prefixes = operand.transpose((0, 2, 1)), result.transpose((0, 2, 1))
    for box in blocks.boxes(rows.shape, most):
        yield within(rows, box), within(prefixes, box), box[-1].start > 0


@cache
def _addition(element: Type) -> Program:
    return trace_function(operator.add, [element] * 2).program


def _at(k: int) -> Box:
    return slice(0, 1), slice(0, 1), slice(k, k + 1)


class IntegerScan(Stages[Scan]):
    @staticmethod
    def of_words(context: Context, compiler: Compiler) -> IntegerScan:
        return IntegerScan.checked(context, compiler, Scan(Aggregate(identity(UINT32), "add")))

    def compile(self) -> None:
        element = require_integer(self.job.result)
        self._totals, self._prefixes = (
            self.stage(integer_scan_shader(element, first)) for first in (True, False)
        )

    def in_place(self, numbers: Resident, outer: int, inner: int, flags: int = _NO_COLUMN) -> None:
        """They are contiguous and fit one binding. The column `flags` is ORed."""
        length = numbers.size // (outer * inner)
        pieces, work = -(-length // INTEGER_PIECE), _PER_INTEGER * min(length, INTEGER_PIECE)
        invocations = outer * pieces * inner
        values = {
            "offset": offset_of(numbers),
            "length": length,
            "inner": inner,
            "pieces": pieces,
            "flags": flags,
        }
        totals = self.context.empty((invocations if pieces > 1 else 1,), numbers.type)
        if pieces > 1:
            self._totals(values, [numbers, totals], invocations, work)
            self.in_place(totals, outer, inner, flags)
        self._prefixes(values, [numbers, totals], invocations, work)

    def __call__(self, operands: Sequence[View], results: Sequence[View]) -> None:
        context, kernel, element = self.context, self.compiler.kernel, self.job.result
        last: list[View] = []
        for terms, target, continues in _tiles(
            operands[0], results[0], self.tile_terms(_PER_INTEGER)
        ):
            with self.written(target, element) as numbers:
                streaming.run(context, kernel, self.job.program, [terms], [numbers])
                if continues:
                    first = numbers.part(_at(0))
                    streaming.run(context, kernel, _addition(element), [first, *last], [first])
                self.in_place(numbers, numbers.size // numbers.shape[-1], 1)
                last = [numbers.part(_at(numbers.shape[-1] - 1))]


class FloatScan(Stages[Scan]):
    def compile(self) -> None:
        assert isinstance(self.job.total, Sum)
        self._total = total = self.job.total
        self._in_windows, self._on_digits = (
            self.stage(prefix_shader(total, each, self.int64)) for each in (False, True)
        )
        self._cost, self._slots = cost_of(total), grid_of(total).digits + 1

    def _totals(self, terms: Resident, before: Resident | None) -> tuple[Resident, Resident | None]:
        """As scan/prefixes.wgsl reads them. A single row also gives its carried total."""
        context, slots, length = self.context, self._slots, terms.shape[-1]
        rows, whole = terms.size // length, length // PIECE
        totals = self.zeros((1 + rows * whole) * slots, UINT32)
        if before:
            context.copy_run(before, totals)
        if not whole:
            return totals, None
        pieces = Tile([terms.view(terms.offset, (rows, whole, PIECE), (length, PIECE, 1))])
        compiled = self.compiler.sum(SumForm(self._total, "segment", 2, 4, pieces.in_packets(4, 1)))
        compiled.launch(pieces, Target(totals.window(), 1))
        scanned = totals if rows == 1 else totals.part((slice(slots, totals.size),))
        IntegerScan.of_words(context, self.compiler).in_place(scanned, rows, slots, slots - 1)
        if rows > 1:
            return totals, None
        after = context.empty((1, slots), UINT32)
        context.copy_run(totals.part((slice(whole * slots, totals.size),)), after)
        compiled.settle(after, Target(context.empty((1,), self._total.result).window()))
        return totals, after

    def __call__(self, operands: Sequence[View], results: Sequence[View]) -> None:
        cost, total, after = self._cost, self._total, None
        for given, target, continues in _tiles(
            operands[0], results[0], self.tile_terms(cost.of_row(1))
        ):
            terms, length = self.contiguous(given, total.operands[0], True), given.shape[-1]
            totals, after = self._totals(terms, after if continues else None)
            pieces, parts = -(-length // PIECE), -(-min(length, PIECE) // PART)
            misses = self.context.empty((terms.size // length * pieces,), UINT32)
            with self.written(target, total.result) as result:
                values = {
                    "x0_offset": offset_of(terms),
                    "x0_step": 1,
                    "result_offset": offset_of(result),
                    "weave": 1,
                    "length": length,
                    "pieces": pieces,
                    "parts": parts,
                    "continues": continues,
                }
                arrays, work = [terms, totals, misses, result], min(length, PART) * cost.of_row(1)
                self._in_windows(values, arrays, misses.size, 2 * cost.of_row(min(length, PIECE)))
                self._on_digits(values, arrays, misses.size * parts, work)
