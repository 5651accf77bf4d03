"""Runs a reduction's shader on test rows, laid out as its form expects, against the reference."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from gpufma.backends.memory import Resident
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.staging import Chunk, stream
from gpufma.backends.wgpu.runtime.tiles import Target, Tile
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.ir.jobs import Reduction

PACKET = 16  # elements, which make whole packets in every format


def on_adapter(
    context: Context,
    job: Reduction,
    operands: Sequence[Bits],
    rank: int,
    in_packets: bool,
    launch: Callable[[Tile, Target], None],
) -> Bits:
    """The result for each row. An addend has one element for each."""
    count, length = operands[0].shape
    stored, steps = [], []
    for operand, element in zip(operands, job.operands):
        array = operand.reshape(count, -1)
        # What lies beyond a row's end must not count.
        wide = np.full((count, array.shape[1] + PACKET & -PACKET), 1, element.bits)
        wide[:, : array.shape[1]] = array
        stored.append((wide if in_packets else wide.T, element))
        varies = array.shape[1] > 1
        steps.append((wide.shape[1], varies) if in_packets else (1, count * varies))
    rows = ((1,) * rank + (2, count // 2))[-rank:] if rank > 1 else (count,) * rank
    row_strides = blocks.contiguous_strides(rows)

    def launch_tiles(sources: list[Resident], targets: list[Resident]) -> None:
        for first in range(0, count, math.prod(rows)):
            parts = [
                x.view(
                    x.offset + first * row, (*rows, length), (*(row * n for n in row_strides), term)
                )
                for x, (row, term) in zip(sources, steps)
            ]
            launch(Tile(parts), Target(targets[0].window(), first))

    results = np.empty(count, job.result.bits)
    stream(context, [Chunk(stored, [(results, job.result)], launch_tiles)])
    return results
