"""Checks each new shader of a reduction against the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from gpufma.backends.memory import Resident
from gpufma.backends.reference import summing as host
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.errors import require_same
from gpufma.backends.wgpu.runtime.reducers import (
    SEGMENT,
    WEAVE,
    CompiledExtreme,
    CompiledSum,
    Target,
    totals_of,
)
from gpufma.backends.wgpu.runtime.staging import Chunk, stream
from gpufma.backends.wgpu.runtime.tiles import Tile
from gpufma.core import blocks, cases
from gpufma.core.types import Bits, Format, Type
from gpufma.ir.jobs import Sum

_ROWS = 4 * cases.SUM_FAMILY
# No packet divides it, and an invocation takes several such rows.
_SHORT = 7
_ALIGNMENT = 16  # elements, which make whole packets in every format

_sums = lru_cache(maxsize=64)(cases.sums)


def _run(
    context: Context,
    operands: Sequence[tuple[Bits, Type]],
    rank: int,
    in_packets: bool,
    result: Type,
    launch: Callable[[Tile, Target], None],
) -> Bits:
    """The result for each row. An addend has rows of one element."""
    count, length = operands[0][0].shape
    stored, steps = [], []
    for array, element in operands:
        # What lies beyond a row's end must not count.
        wide = np.full((count, array.shape[1] + _ALIGNMENT & -_ALIGNMENT), 1, element.bits)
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
            launch(Tile(parts), (targets[0].window(), first))

    actual = np.empty(count, result.bits)
    stream(context, [Chunk(stored, [(actual, result)], launch_tiles)])
    return actual


def _sum_operands(job: Sum, length: int) -> list[Bits]:
    """In the first two families the first operand alone decides, so that its sums stay hard."""
    operands = [_sums(fmt, length, k).copy() for k, fmt in enumerate(job.operands)]
    for k, fmt in list(enumerate(job.operands))[1:]:
        operands[k][: _ROWS // 2] = fmt.one if k in job.terms[0] else 0
    return [x if k < job.varying else x[:, :1] for k, x in enumerate(operands)]


def check_sum(compiled: CompiledSum) -> None:
    """Raise a ShaderFault unless every bit is the host's."""
    context, form, job = compiled.context, compiled.form, compiled.form.job

    def in_segments(tile: Tile, target: Target) -> None:
        """Twice, so that the carried totals count too."""
        totals = totals_of(context, job, math.prod(tile.rows))
        for addends in (True, False):
            compiled.launch(tile, (totals.window(), 0), addends)
            compiled.settle(totals, target)

    segments = form.stage == "segment"
    short = _sum_operands(job, _SHORT)
    # Two rows of each family, repeated until they take more than one share of an invocation.
    repeats = (SEGMENT * WEAVE if segments else 32) // _SHORT + 1
    long = [np.tile(x[:: _ROWS // 8], repeats if x.shape[1] > 1 else 1) for x in short]
    for operands in (short, long):
        launch = in_segments if segments else compiled.launch
        typed = list(zip(operands, job.operands))
        actual = _run(context, typed, form.rank, form.packed, job.result, launch)
        views = [np.tile(x, 1 + segments) for x in operands[: job.varying]]
        expected = np.empty_like(actual)
        host.exact_sum(job, views + [x[:, 0] for x in operands[job.varying :]], expected)
        require_same(actual, expected, operands)


def check_extreme(compiled: CompiledExtreme) -> None:
    """Raise a ShaderFault unless every bit is the host's."""
    job, rank, lanes = compiled.form
    length = 2 * _ALIGNMENT + 3
    rows = np.eye(_ROWS, length, dtype=bool) == job.greatest  # one element decides, or none
    if isinstance(fmt := job.operand, Format):
        numbers = _sums(fmt, length).copy()
        numbers[::3] |= fmt.sign
        numbers[1::3] &= fmt.magnitude
        rows = numbers if job.result is fmt else np.where(rows, numbers | 1, numbers & fmt.sign)
    typed = [(rows, job.operand)]
    actual = _run(compiled.context, typed, rank, lanes > 1, job.result, compiled.launch)
    expected = np.empty_like(actual)
    host.extreme(job, rows, expected)
    require_same(actual, expected, [rows])
