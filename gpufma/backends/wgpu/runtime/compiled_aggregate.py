"""A compiled maximum, minimum, any, all or integer sum, and the dispatch that runs it over one
tile.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from gpufma.backends.wgpu.codegen.aggregate_shader import (
    AggregateForm,
    AggregateParams,
    aggregate_shader,
)
from gpufma.backends.wgpu.codegen.rows import instructions
from gpufma.backends.wgpu.runtime.budget import BYTE
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.pipeline import estimated_bytes
from gpufma.backends.wgpu.runtime.tiles import Cost, Target, Tile
from gpufma.ir.jobs import Aggregate


class Pieces(NamedTuple):
    """How long rows were cut. As in `AggregateParams`."""

    total: int = 1
    remainder: int = 0
    first: int = 0


WHOLE = Pieces()


def cost_of(job: Aggregate) -> Cost:
    return Cost(20 + BYTE * job.operands[0].itemsize + instructions(job.program), 50)


class CompiledAggregate:
    def __init__(self, context: Context, form: AggregateForm, int64: bool) -> None:
        self.context, self.form, self._cost = context, form, cost_of(form.job)
        shader = aggregate_shader(form, int64)
        self.source: str = shader.source
        self.nbytes = estimated_bytes(form.lanes * self._cost.per_element)
        self._pipeline = context.compile(shader)

    def launch(self, tile: Tile, target: Target, pieces: Pieces = WHOLE) -> None:
        rows, work = math.prod(tile.rows), self._cost.of_row(tile.length)
        params = AggregateParams(
            rows=rows,
            length=tile.length,
            result_offset=target.offset,
            pieces=pieces.total,
            first_piece=pieces.first,
            remainder=pieces.remainder,
        )
        self.context.dispatch(self._pipeline, *tile.bound(params, target), rows, work)
