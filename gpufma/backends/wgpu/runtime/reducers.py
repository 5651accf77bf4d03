"""Compiled reductions, and the dispatch that runs one over a tile."""

from __future__ import annotations

import math

from gpufma.backends.memory import Resident, Window
from gpufma.backends.wgpu.codegen.reducer_shaders import (
    ExtremeForm,
    SumForm,
    extreme_shader,
    grid_of,
    sum_shader,
)
from gpufma.backends.wgpu.runtime.budget import BYTE
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.pipeline import estimated_bytes
from gpufma.backends.wgpu.runtime.tiles import Tile
from gpufma.core.types import INDEX
from gpufma.ir.jobs import Extreme, Sum

SEGMENT = 512  # terms
WEAVE = 8
_SHORT_ROW, _SHORT_ROWS_EACH = 16, 16
# Instructions, with the second try on digits: to add a term of one word, and to carry a digit.
_PER_WORD, _PER_DIGIT = 150, 20

# A window of the results, and the first one's place in it.
Target = tuple[Window, int]


def instructions_per_term(job: Sum | Extreme) -> int:
    if isinstance(job, Extreme):
        return 20 + BYTE * job.operand.itemsize
    return len(job.terms) * _PER_WORD * grid_of(job).term_words


def instructions_per_row(job: Sum | Extreme) -> int:
    """Besides its terms."""
    return 50 if isinstance(job, Extreme) else 200 + _PER_DIGIT * grid_of(job).digits


def totals_of(context: Context, job: Sum, rows: int) -> Resident:
    """Zeroed digits and flags, which segments add to."""
    totals = context.empty((rows, grid_of(job).digits + 1), INDEX)
    context.clear(totals)
    return totals


class CompiledSum:
    def __init__(self, context: Context, form: SumForm, int64: bool) -> None:
        self.context, self.form = context, form
        shader = sum_shader(form, int64 and form.packed)
        self.source: str = shader.source
        self.nbytes = estimated_bytes(form.lanes * instructions_per_term(form.job) + 1000)
        self._pipeline = context.compile(shader)
        if form.stage == "segment":
            settle = sum_shader(SumForm(form.job, "settle"))
            self.source += settle.source
            self._settle = context.compile(settle)

    def launch(self, tile: Tile, target: Target, addends: bool = True) -> None:
        """The stage "whole" rounds into `target`, and "segment" adds to the totals there."""
        job, rows = self.form.job, math.prod(tile.rows)
        weave, share, tasks, terms = 1, 0, rows, tile.length
        if self.form.stage == "segment":
            in_line = all(x.strides[-1] == 1 for x in tile.parts[: job.varying])
            weave, share = WEAVE if in_line else 1, SEGMENT // self.form.lanes
            tasks, terms = rows * weave * -(-tile.length // (SEGMENT * weave)), min(terms, SEGMENT)
        invocations = -(-tasks // _SHORT_ROWS_EACH) if tile.length <= _SHORT_ROW else tasks
        parameters = [invocations, tasks, rows, tile.length, weave, share, addends, target[1]]
        each_task = terms * instructions_per_term(job) + instructions_per_row(job)
        windows, geometry = tile.bound()
        self.context.dispatch(
            self._pipeline,
            parameters + geometry,
            [*windows, target[0]],
            invocations,
            -(-tasks // invocations) * each_task,
        )

    def settle(self, totals: Resident, target: Target) -> None:
        """After segments: carry the totals, so that more can be added, and round them."""
        rows, windows = totals.shape[0], [totals.window(), target[0]]
        instructions = instructions_per_row(self.form.job)
        self.context.dispatch(self._settle, [rows, target[1]], windows, rows, instructions)


class CompiledExtreme:
    def __init__(self, context: Context, form: ExtremeForm, int64: bool) -> None:
        self.context, self.form = context, form
        shader = extreme_shader(form, int64)
        self.source: str = shader.source
        self.nbytes = estimated_bytes(form.lanes * instructions_per_term(form.job))
        self._pipeline = context.compile(shader)

    def launch(self, tile: Tile, target: Target) -> None:
        job, rows = self.form.job, math.prod(tile.rows)
        windows, geometry = tile.bound()
        parameters = [rows, rows, rows, tile.length, 1, 0, 0, target[1], *geometry]
        instructions = tile.length * instructions_per_term(job) + instructions_per_row(job)
        self.context.dispatch(self._pipeline, parameters, [*windows, target[0]], rows, instructions)
