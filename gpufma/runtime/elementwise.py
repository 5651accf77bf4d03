"""Chooses how a kernel reads each operand, for arrays on the adapter and for NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from gpufma import blocks
from gpufma.codegen.costs import needs_slicing
from gpufma.codegen.layout import Layout, layout_of
from gpufma.formats import Bits, Shape
from gpufma.program.graph import Program
from gpufma.runtime import staging
from gpufma.runtime.context import Context
from gpufma.runtime.copying import copy_whole
from gpufma.runtime.kernels import CompiledKernel, Input
from gpufma.runtime.resident import Resident
from gpufma.runtime.staging import Chunk, stream
from gpufma.runtime.transfer import uploaded

Compiler: TypeAlias = Callable[[Program, Layout, bool], CompiledKernel]

_MAX_LANES = 16


def _is_ragged(array: Resident) -> bool:
    """Whether a whole last packet could reach past the array, into the user's own bytes."""
    return array.buffer.foreign and array.size % _MAX_LANES != 0


def _bindable(context: Context, array: Input, shape: Shape, table: bool) -> Input:
    if not isinstance(array, Resident):
        return array
    if array.nbytes > context.max_binding and (table or array.shape != shape):
        if table:
            raise ValueError(f"coefficients may take at most {context.max_binding:,} bytes")
        return copy_whole(context, array, context.empty(shape, array.type))
    if _is_ragged(array):
        return copy_whole(context, array, context.empty(array.shape, array.type))
    return array


def _without_hazards(
    context: Context,
    layout: Layout,
    inputs: Sequence[Input],
    outputs: Sequence[Resident],
    sliced: bool,
) -> tuple[Layout, list[Resident]]:
    """A buffer cannot be bound twice, once writable. So an input that is an output reads that
    binding, and where it cannot, the output is a temporary.
    """
    access, written = list(layout.access), list(outputs)
    for j, output in enumerate(outputs):
        readers = {
            k: x
            for k, x in enumerate(inputs)
            if isinstance(x, Resident) and x.buffer.raw is output.buffer.raw
        }
        in_place = all(access[k] == "dense" and x.type is output.type for k, x in readers.items())
        if _is_ragged(output) or (readers and (sliced or not in_place)):
            written[j] = context.empty(output.shape, output.type)
        else:
            for k in readers:
                access[k] = f"out{j}"
    return layout._replace(access=tuple(access)), written


def run(
    context: Context,
    compiler: Compiler,
    program: Program,
    inputs: Sequence[Input],
    outputs: Sequence[Resident],
) -> None:
    """The outputs have one shape, are not empty, and do not overlap each other."""
    shape = outputs[0].shape
    arrays = [x for x in inputs if isinstance(x, Resident)]
    if any(x.buffer.foreign or x.shape != shape for x in arrays) or program.tables:
        inputs = [_bindable(context, x, shape, k in program.tables) for k, x in enumerate(inputs)]
    layout, walk = layout_of(
        program, tuple([x.shape if isinstance(x, Resident) else None for x in inputs]), shape
    )
    sliced = needs_slicing(program, inputs)
    read, written = {x.buffer.raw for x in arrays}, outputs
    if any(x.buffer.foreign or x.buffer.raw in read for x in outputs):
        layout, written = _without_hazards(context, layout, inputs, outputs, sliced)
    compiler(program, layout, sliced).launch(inputs, written, walk)
    for temporary, output in zip(written, outputs):
        if temporary is not output:
            copy_whole(context, temporary, output)


def run_streaming(
    context: Context,
    compiler: Compiler,
    program: Program,
    inputs: Sequence[Bits],
    outputs: Sequence[Bits],
) -> None:
    """As `run`, for NumPy arrays. An output may be an input, but may not overlap otherwise."""
    types = [node.type for node in program.inputs]
    fixed: list[Input] = [
        uploaded(context, x, types[k]) if k in program.tables else x for k, x in enumerate(inputs)
    ]
    moving = [k for k, x in enumerate(inputs) if x.ndim and k not in program.tables]

    def launch(sources: list[Resident], targets: list[Resident]) -> None:
        staged = dict(zip(moving, sources))
        run(context, compiler, program, [staged.get(k, x) for k, x in enumerate(fixed)], targets)

    def chunk(box: blocks.Box) -> Chunk:
        sources = [(blocks.part(inputs[k], box), types[k]) for k in moving]
        targets = [
            (blocks.within(x, box), element) for x, element in zip(outputs, program.output_types)
        ]
        return Chunk(sources, targets, launch)

    bytes_each = sum(inputs[k].itemsize for k in moving) + sum(x.itemsize for x in outputs)
    stream(
        context,
        map(chunk, blocks.boxes(outputs[0].shape, staging.CHUNK_BYTES // bytes_each)),
    )
