"""A compiled maximum, minimum, any or all, and the dispatch that runs it over one tile."""

from __future__ import annotations

import math

from gpufma.backends.wgpu.codegen.extreme_shader import ExtremeForm, ExtremeParams, extreme_shader
from gpufma.backends.wgpu.codegen.rows import instructions
from gpufma.backends.wgpu.runtime.budget import BYTE
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.pipeline import estimated_bytes
from gpufma.backends.wgpu.runtime.tiles import Cost, Target, Tile
from gpufma.ir.jobs import Extreme


def cost_of(job: Extreme) -> Cost:
    return Cost(20 + BYTE * job.operands[0].itemsize + instructions(job.program), 50)


class CompiledExtreme:
    def __init__(self, context: Context, form: ExtremeForm, int64: bool) -> None:
        self.context, self.form, self._cost = context, form, cost_of(form.job)
        shader = extreme_shader(form, int64)
        self.source: str = shader.source
        self.nbytes = estimated_bytes(form.lanes * self._cost.per_element)
        self._pipeline = context.compile(shader)

    def launch(self, tile: Tile, target: Target) -> None:
        rows, work = math.prod(tile.rows), self._cost.of_row(tile.length)
        params = ExtremeParams(rows=rows, length=tile.length, result_offset=target.offset)
        self.context.dispatch(self._pipeline, *tile.bound(params, target), rows, work)
