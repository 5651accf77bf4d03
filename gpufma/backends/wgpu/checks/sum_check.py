"""Checks each new shader of an exact sum against the reference."""

from __future__ import annotations

import math

import numpy as np

from gpufma.backends.checking import reduced, reduction_trials
from gpufma.backends.wgpu.checks.rows import on_adapter
from gpufma.backends.wgpu.runtime.compiled_sum import SEGMENT, WEAVE, CompiledSum, totals_of
from gpufma.backends.wgpu.runtime.errors import require_same
from gpufma.backends.wgpu.runtime.tiles import Target, Tile


def check(compiled: CompiledSum) -> None:
    """Raise a ShaderFault unless every bit is the reference's."""
    context, form, job = compiled.context, compiled.form, compiled.form.job

    def in_segments(tile: Tile, target: Target) -> None:
        """It adds each row twice, so that the carried totals count too."""
        totals = totals_of(context, job, math.prod(tile.rows))
        for addends in (True, False):
            compiled.launch(tile, Target(totals.window()), addends)
            compiled.settle(totals, target)

    segments = form.stage == "segment"
    launch = in_segments if segments else compiled.launch
    # The long rows take more than one share of an invocation.
    for operands in reduction_trials(job, SEGMENT * WEAVE if segments else 32):
        actual = on_adapter(context, job, operands, form.rank, form.packed, launch)
        varying = [np.tile(x, 1 + segments) for x in operands[: job.varying]]
        require_same(actual, reduced(job, varying + operands[job.varying :]), operands)
