"""A compiled exact sum, and the dispatches that run it over one tile."""

from __future__ import annotations

import math

from gpufma.backends.memory import Resident
from gpufma.backends.wgpu.codegen.records import words
from gpufma.backends.wgpu.codegen.rows import instructions
from gpufma.backends.wgpu.codegen.sum_shader import (
    SettleParams,
    SumForm,
    SumParams,
    grid_of,
    settle_shader,
    sum_shader,
)
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.pipeline import estimated_bytes
from gpufma.backends.wgpu.runtime.tiles import Cost, Target, Tile
from gpufma.core.types import INDEX
from gpufma.ir.jobs import Sum

SEGMENT = 512  # the most elements of one task in the stage "segment"
WEAVE = 8  # neighbouring tasks that take turns along a contiguous row
_SHORT_ROW, _SHORT_ROWS_EACH = 16, 16
# Instructions, with the second try on digits: to add a term of one word, and to carry a digit.
_PER_WORD, _PER_DIGIT = 150, 20


def cost_of(job: Sum) -> Cost:
    grid = grid_of(job)
    adding = len(job.terms) * _PER_WORD * grid.term_words
    return Cost(2 * instructions(job.program) + adding, 200 + _PER_DIGIT * grid.digits)


def totals_of(context: Context, job: Sum, rows: int) -> Resident:
    """Zeroed digits and flags, which segments add to."""
    totals = context.empty((rows, grid_of(job).digits + 1), INDEX)
    context.clear(totals)
    return totals


class CompiledSum:
    def __init__(self, context: Context, form: SumForm, int64: bool) -> None:
        self.context, self.form, self._cost = context, form, cost_of(form.job)
        shader = sum_shader(form, int64 and form.packed)
        self.source: str = shader.source
        self.nbytes = estimated_bytes(form.lanes * self._cost.per_element + 1000)
        self._pipeline = context.compile(shader)
        if form.stage == "segment":
            settle = settle_shader(form.job)
            self.source += settle.source
            self._settle = context.compile(settle)

    def launch(self, tile: Tile, target: Target, addends: bool = True) -> None:
        """The stage "whole" rounds into `target`, and "segment" adds to the totals there."""
        rows, weave = math.prod(tile.rows), 1
        tasks, elements = rows, tile.length
        if self.form.stage == "segment":
            varying = tile.parts[: self.form.job.varying]
            if tile.length > SEGMENT and all(x.strides[-1] == 1 for x in varying):
                weave = WEAVE
            tasks = rows * weave * -(-tile.length // (SEGMENT * weave))
            elements = min(elements, SEGMENT)
        invocations = -(-tasks // _SHORT_ROWS_EACH) if tile.length <= _SHORT_ROW else tasks
        params = SumParams(
            invocations=invocations,
            tasks=tasks,
            rows=rows,
            length=tile.length,
            weave=weave,
            share=SEGMENT // self.form.lanes,
            addends=addends,
            result_offset=target.offset,
        )
        work = -(-tasks // invocations) * self._cost.of_row(elements)
        self.context.dispatch(self._pipeline, *tile.bound(params, target), invocations, work)

    def settle(self, totals: Resident, target: Target) -> None:
        """After segments: carry the totals, so that more can be added, and round them."""
        params = SettleParams(rows=totals.shape[0], result_offset=target.offset)
        windows = [totals.window(), target.window]
        self.context.dispatch(self._settle, words(params), windows, params.rows, self._cost.per_row)
