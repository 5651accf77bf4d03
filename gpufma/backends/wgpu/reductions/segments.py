"""Runs the sums of segments on an adapter. shaders/entry/segments/runs.wgsl has the method."""

from __future__ import annotations

from collections.abc import Sequence

from gpufma.backends.memory import Resident, View, within
from gpufma.backends.wgpu.codegen.group_shaders import PIECE, segment_shaders
from gpufma.backends.wgpu.codegen.sum_shader import grid_of
from gpufma.backends.wgpu.reductions.stages import Stages, offset_of, require_few
from gpufma.backends.wgpu.runtime.compiled_sum import cost_of
from gpufma.core import blocks
from gpufma.core.types import UINT32
from gpufma.ir.jobs import Segmented

_MOST_TASKS = 32  # of an invocation
_TERMS_EACH = 64  # that an invocation should have, over which it spreads its search and second loop
# A long segment among short ones idles its neighbours' lanes.
_DIVERGENCE = 2


class Segments(Stages[Segmented]):
    def compile(self) -> None:
        self._short, self._chunks, self._settle = map(
            self.stage, segment_shaders(self.job, self.int64)
        )
        self._cost, self._slots = cost_of(self.job.total), grid_of(self.job.total).digits + 1

    def _tile(
        self,
        arrays: Sequence[Resident],
        result: Resident,
        span: slice,
        row_length: int,
        before: Resident | None,
    ) -> Resident | None:
        """`arrays` are the job's operands. It gives the totals, which the next tile takes as
        `before`.
        """
        *operands, offsets = arrays
        (batch, segments), length, cost = result.shape, span.stop - span.start, self._cost
        terms, is_part = batch * length, length < row_length
        values = {
            **{f"x{k}_offset": offset_of(x) for k, x in enumerate(operands)},
            **{f"x{k}_step": 1 for k in range(len(operands))},
            "offsets_offset": offset_of(offsets),
            "result_offset": offset_of(result),
            "weave": 1,
            "segments": segments,
            "first": span.start,
            "length": length,
            "terms": terms,
            "tasks": result.size,
            "searched": segments * is_part,
        }
        likely = result.size * length // row_length
        invocations = max(-(-result.size // _MOST_TASKS), min(likely, terms // _TERMS_EACH))
        work = (_DIVERGENCE * terms * cost.per_element + result.size * cost.per_row) // invocations
        self._short(
            values, [*arrays, result], invocations, min(work, _MOST_TASKS * cost.of_row(PIECE))
        )
        if row_length <= PIECE:
            return None
        chunks = -(-terms // PIECE)
        totals = self.zeros((2 + chunks) * self._slots, UINT32)
        if before:
            self.context.copy(before.buffer, 0, totals.buffer, 4 * self._slots, 4 * self._slots)
        of_chunks = {**values, "tasks": 2 * chunks, "result_offset": 0}
        self._chunks(of_chunks, [*arrays, totals], 2 * chunks, cost.of_row(PIECE) // 2)
        self._settle(
            {**values, "rows": 1 + chunks}, [totals, result, offsets], 1 + chunks, cost.per_row
        )
        return totals

    def __call__(self, operands: Sequence[View], results: Sequence[View]) -> None:
        total, length = self.job.total, operands[0].shape[1]
        require_few(length)
        most = self.tile_terms(2 * _DIVERGENCE * self._cost.per_element)
        most_rows = self.tile_terms(2 * self._cost.per_row)
        typed, count = list(zip(operands, total.operands)), results[0].shape[1]
        for box in blocks.boxes(results[0].shape, min(most_rows, max(most // length, 1) * count)):
            rows, columns = box
            offsets = within(operands[-1], (slice(columns.start, columns.stop + 1),))
            others = [self.contiguous(within(x, box), t) for x, t in typed[total.varying :]]
            others.append(self.contiguous(offsets, self.job.offsets))
            with self.written(within(results[0], box), total.result) as result:
                totals = None
                for (span,) in blocks.boxes((length,), most):
                    terms = [
                        self.contiguous(within(x, (rows, span)), t, True)
                        for x, t in typed[: total.varying]
                    ]
                    totals = self._tile([*terms, *others], result, span, length, totals)
