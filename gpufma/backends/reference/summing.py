"""Exact sums over NumPy arrays, a tile at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from gpufma.backends.reference import evaluator
from gpufma.backends.reference.accumulator import MAX_TERMS, tile_sum
from gpufma.backends.reference.rounding import round_partial
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Box
from gpufma.ir.jobs import Sum
from gpufma.ir.partials import Partial, merged

# Sums of a wide range have up to 135 digits each, which bounds how many a tile may have.
_MAX_SUMS = 1 << 14


def tile_terms(job: Sum, inputs: Sequence[Bits]) -> Partial:
    """The sums of the rows of a tile of the job's varying operands."""
    factors, found = list(zip(evaluator.mapped(job.program, inputs), job.factors)), []
    for k, term in enumerate(job.terms):
        sums = tile_sum([factors[j] for j in term])
        found.append(sums.of_low_words() if k and len(term) == 2 else sums)
    return merged(found)


def partials(job: Sum, operands: Sequence[Bits], kept: int) -> Iterator[tuple[Box, Partial]]:
    """The boxes of the result, in C order, each with its sums."""
    rows, reduced = operands[0].shape[:kept], operands[0].shape[kept:]
    most = min(max(MAX_TERMS // math.prod(reduced), 1), _MAX_SUMS)
    for box in blocks.boxes(rows, most):
        count = math.prod(blocks.box_shape(box))

        def tile(x: Bits, span: Box, count: int = count) -> Bits:
            return blocks.packed(blocks.within(x, span)).reshape(count, -1)

        addends = zip(operands[job.varying :], job.addends)
        found = [tile_sum([(tile(x, box), fmt)]) for x, fmt in addends]
        for span in blocks.boxes(reduced, MAX_TERMS):
            inputs = [tile(x, box + span) for x in operands[: job.varying]]
            found = [merged([*found, tile_terms(job, inputs)]).carried()]
        yield box, found[0]


def run(job: Sum, operands: Sequence[Bits], results: Sequence[Bits]) -> None:
    for box, sums in partials(job, operands, results[0].ndim):
        own = blocks.within(results[0], box)
        own[...] = round_partial(sums, job.result, job.rounding).reshape(own.shape)
