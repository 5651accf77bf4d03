"""Copies between selections of arrays on one adapter, whatever their size."""

from __future__ import annotations

import itertools
import math
from functools import cache

import numpy as np
import wgpu

from gpufma import blocks
from gpufma.blocks import Selection
from gpufma.codegen.copying import copy_shader
from gpufma.formats import MASK, Type
from gpufma.runtime import staging
from gpufma.runtime.budget import BYTE
from gpufma.runtime.context import Context
from gpufma.runtime.errors import ShaderFault, no_right_shader, require_same
from gpufma.runtime.pipeline import Pipeline
from gpufma.runtime.resident import Resident, Window


def copy(
    context: Context, source: Resident, read: Selection, target: Resident, write: Selection
) -> None:
    """The selections have one shape and are not empty; the buffers differ."""
    shape, (read_strides, write_strides) = blocks.merge_axes(
        read.shape, [read.strides, write.strides]
    )
    is_run = read_strides == write_strides and read_strides in ((), (1,))
    if is_run and _copy_words(context, source, read.offset, target, write.offset, math.prod(shape)):
        return
    read = Selection(read.offset, shape, read_strides)
    write = Selection(write.offset, shape, write_strides)
    _launch(context, _checked(context, source.type, len(shape)), source, read, target, write)


def _launch(
    context: Context,
    pipeline: Pipeline,
    source: Resident,
    read: Selection,
    target: Resident,
    write: Selection,
) -> None:
    # A division for each axis, and a scattered read or write that fetches a whole cache line.
    instructions = 30 * len(read.shape) + 64 * BYTE
    most = min(context.max_invocations // 2, context.max_work // instructions)
    for box in blocks.boxes(read.shape, most):
        lengths = blocks.box_shape(box)
        count = math.prod(lengths)
        for (reads, window), (writes, target_window) in itertools.product(
            _windows(context, source, read.part(box)), _windows(context, target, write.part(box))
        ):
            parameters = [count, *lengths, *reads, *writes]
            context.dispatch(pipeline, parameters, [window, target_window], count, instructions)


@cache
def _checked(context: Context, element: Type, rank: int) -> Pipeline:
    """The shader, once it has moved a transposed and reversed selection as NumPy does."""
    shape = (1,) * (rank - 3) + (7, 5, 3)[:rank]
    dense = Selection.whole(shape[::-1]).transposed(range(rank)[::-1])
    read = Selection(201, shape, tuple(-stride for stride in dense.strides))
    write = Selection(3, shape, tuple(2 * stride for stride in Selection.whole(shape).strides))
    noise = np.random.default_rng(0).integers(256, size=(2, 256 * element.itemsize), dtype="u1")
    source, expected = (noise & 1 if element is MASK else noise).view(element.bits)
    actual = expected.copy()
    write.view(expected)[...] = read.view(source)

    def launch(sources: list[Resident], targets: list[Resident]) -> None:
        scratch = copy_whole(context, sources[1], context.empty(actual.shape, element))
        _launch(context, pipeline, sources[0], read, scratch, write)
        copy_whole(context, scratch, targets[0])

    try:
        pipeline = context.compile(copy_shader(element, rank))
        arrays = [(source, element), (actual, element)]
        staging.stream(context, [staging.Chunk(arrays, arrays[1:], launch)])
        require_same(actual, expected)
    except ShaderFault as fault:
        raise no_right_shader("indexing", context.name, fault) from fault
    return pipeline


def _windows(context: Context, array: Resident, part: Selection) -> list[tuple[list[int], Window]]:
    """Bindable windows that cover a selection, each with the shader's offset, size and strides."""
    span, step = part.span(), context.max_binding // array.type.itemsize
    found = []
    for start in range(span.start & ~255, span.stop, step):
        size = min(step, span.stop - start)
        parameters = [word & 0xFFFFFFFF for word in (part.offset - start, size, *part.strides)]
        found.append((parameters, array.window(start, size)))
    return found


def _copy_words(
    context: Context, source: Resident, start: int, target: Resident, place: int, count: int
) -> bool:
    """Copy a run with the driver's own command, if its alignment and the buffers allow that."""
    itemsize = source.type.itemsize
    size = count * itemsize
    if place + count == target.size and not target.buffer.foreign:
        size = size + 3 & ~3  # into the padding
    possible = (
        (start * itemsize | place * itemsize | size) % 4 == 0
        and source.buffer.raw.usage & wgpu.BufferUsage.COPY_SRC
        and target.buffer.raw.usage & wgpu.BufferUsage.COPY_DST
    )
    if possible:
        start, place = source.offset + start * itemsize, target.offset + place * itemsize
        context.copy(source.buffer, start, target.buffer, place, size)
    return bool(possible)


def copy_whole(context: Context, source: Resident, target: Resident) -> Resident:
    """Broadcast `source` into all of `target`, and return that."""
    read = Selection.whole(source.shape, target.shape)
    copy(context, source, read, target, Selection.whole(target.shape))
    return target
