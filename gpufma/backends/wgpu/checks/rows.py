"""Runs a reduction's shader on test rows, laid out as its form expects, against the reference."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from gpufma.backends.memory import Resident
from gpufma.backends.protocol import run
from gpufma.backends.reference.backend import REFERENCE
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.staging import Chunk, stream
from gpufma.backends.wgpu.runtime.tiles import Target, Tile
from gpufma.core import blocks, cases
from gpufma.core.binary import Bits
from gpufma.core.types import Format, Type
from gpufma.ir.jobs import Reduction

ROWS = 4 * cases.SUM_FAMILY
PACKET = 16  # elements, which make whole packets in every format

_sums = lru_cache(maxsize=64)(cases.sums)


def hard_rows(element: Type, length: int, seed: int = 0) -> Bits:
    """A new array of `ROWS` rows: floats that are hard to sum, or else zeros and ones."""
    if isinstance(element, Format):
        return _sums(element, length, seed).copy()
    return np.random.default_rng(seed).integers(0, 2, (ROWS, length)).astype(element.bits)


def on_reference(job: Reduction, operands: Sequence[Bits]) -> Bits:
    results = np.empty(len(operands[0]), job.result.bits)
    run(REFERENCE, job, operands, [results])
    return results


def on_adapter(
    context: Context,
    job: Reduction,
    operands: Sequence[Bits],
    rank: int,
    in_packets: bool,
    launch: Callable[[Tile, Target], None],
) -> Bits:
    """The result for each row. An addend has rows of one element."""
    count, length = operands[0].shape
    stored, steps = [], []
    for array, element in zip(operands, job.operands):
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
