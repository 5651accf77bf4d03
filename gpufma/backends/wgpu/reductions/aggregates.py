"""Runs aggregates on an adapter, by folding short rows until one value is left."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from gpufma.backends.memory import Resident, View, arranged, within
from gpufma.backends.wgpu.codegen.aggregate_shader import AggregateForm
from gpufma.backends.wgpu.compiler import Compiler
from gpufma.backends.wgpu.runtime import staging, tiles
from gpufma.backends.wgpu.runtime.compiled_aggregate import WHOLE, Pieces, cost_of
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.mapping import copied
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.types import Type
from gpufma.ir.jobs import Aggregate

_PIECES = range(64, 257, 16)  # lengths that are whole packets in every format


def _fold(
    context: Context,
    compiler: Compiler,
    job: Aggregate,
    view: View,
    output: View,
    pieces: Pieces = WHOLE,
) -> None:
    """Reduce the last axis, which is short."""
    kept, gather = output.ndim, partial(copied, context, compiler.kernel)
    rows = tiles.whole_rows(context, [view], kept, cost_of(job))
    if not rows:  # the elements of one row lie too far apart
        assert isinstance(view, Resident)
        _fold(context, compiler, job, gather(view), output, pieces)
        return

    def launch(target: tiles.Target, first: int, tile: tiles.Tile) -> None:
        lanes = max(16 // view.itemsize, 4)
        lanes = lanes if tile.in_packets(lanes, 1) else 1
        compiler.aggregate(AggregateForm(job, len(tile.rows), lanes)).launch(
            tile, target, pieces._replace(first=first)
        )

    for box in blocks.boxes(output.shape, rows):
        with tiles.target(context, within(output, box), job.result) as target:
            whole = (*box, slice(0, view.shape[-1]))
            chunk = tiles.chunk(
                [view],
                job.operands,
                whole,
                kept,
                gather,
                partial(launch, target, box[-1].start if box else 0),
            )
            staging.stream(context, [chunk])


def _in_pieces(view: Bits) -> Bits:
    """The last axis as pieces that cover it. They overlap by the remainder, which the shader
    leaves out."""
    *rows, length = view.shape
    # Each piece is longer by the remainder.
    fold = min(_PIECES, key=lambda n: length % n / n if 2 * n <= length else 1)
    pieces = length // fold
    *outer, step = view.strides
    shape = (*rows, pieces, length - (pieces - 1) * fold)
    return np.lib.stride_tricks.as_strided(view, shape, (*outer, fold * step, step))


def _beside(context: Context, view: View, shape: Shape, element: Type) -> View:
    """A new array in the memory that holds `view`."""
    if isinstance(view, Resident):
        return context.empty(shape, element)
    return np.empty(shape, element.bits)


def _by_folds(
    context: Context, compiler: Compiler, job: Aggregate, view: View, output: View
) -> None:
    """Only the first fold applies the job's program."""
    while view.ndim > output.ndim + 1 or view.shape[-1] >= 2 * _PIECES[0]:
        pieces, length = WHOLE, view.shape[-1]
        if length >= 2 * _PIECES[0]:
            view = arranged(view, _in_pieces)
            count, longer = view.shape[-2:]
            pieces = Pieces(count, (count * longer - length) // (count - 1))
        folded = _beside(context, view, view.shape[:-1], job.result)
        _fold(context, compiler, job, view, folded, pieces)
        (view,), job = tiles.merged([folded], output.ndim), job.of_results()
    _fold(context, compiler, job, view, output)


def run(
    context: Context,
    compiler: Compiler,
    job: Aggregate,
    operands: Sequence[View],
    results: Sequence[View],
) -> None:
    """It works in parts, so that what is folded or gathered on the way takes little memory."""
    (output,) = results
    (view,) = tiles.merged(operands, output.ndim)
    reduced, limit = view.shape[output.ndim :], 4 * staging.CHUNK_BYTES // view.itemsize
    spans = list(blocks.boxes(reduced, limit))
    for box in blocks.boxes(output.shape, max(limit // math.prod(reduced), 1)):
        part = within(output, box)
        if len(spans) == 1:
            _by_folds(context, compiler, job, within(view, box + spans[0]), part)
            continue
        partials = _beside(context, view, (*part.shape, len(spans)), job.result)
        for k, span in enumerate(spans):
            own = arranged(partials, operator.itemgetter((..., k)))
            _by_folds(context, compiler, job, within(view, box + span), own)
        _by_folds(context, compiler, job.of_results(), partials, part)
