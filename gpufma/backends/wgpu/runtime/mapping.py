"""Runs a kernel on arrays that lie on the adapter, whatever their strides, sizes and overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

import wgpu

from gpufma.backends.memory import ALIGNMENT, Resident, coincide
from gpufma.backends.wgpu.codegen.costs import needs_slicing
from gpufma.backends.wgpu.codegen.layout import Layout, layout_of
from gpufma.backends.wgpu.runtime import staging
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.kernels import CompiledKernel, Input
from gpufma.core import blocks
from gpufma.core.types import Shape, Type
from gpufma.ir.program import Node, Program

Compiler: TypeAlias = Callable[[Program, Layout, bool], CompiledKernel]


@cache
def identity(element: Type) -> Program:
    return Program([Node("input", element)], [0])


def _table(context: Context, compiler: Compiler, array: Resident) -> Resident:
    if array.nbytes + ALIGNMENT > context.max_binding:
        raise ValueError(f"coefficients may take at most {context.max_binding - ALIGNMENT:,} bytes")
    return array if array.is_contiguous else copied(context, compiler, array)


def _sharing(
    program: Program, inputs: Sequence[Input], outputs: Sequence[Resident], sliced: bool
) -> tuple[dict[int, str], list[int]]:
    """The inputs that read an output's binding, and the outputs that need a temporary.

    A buffer cannot be bound twice, once writable. Narrow strided outputs are bound as atomics.
    """
    in_place: dict[int, str] = {}
    indirect = []
    for j, output in enumerate(outputs):
        raw = output.buffer.raw
        readers = [k for k, x in enumerate(inputs) if type(x) is Resident and x.buffer.raw is raw]
        readable = not sliced and (output.dense or output.itemsize >= 4)
        if any(x.buffer.raw is raw for x in outputs[:j]) or not all(
            readable
            and k not in program.tables
            and inputs[k].type is output.type  # type: ignore[union-attr]
            and coincide(inputs[k], output)
            for k in readers
        ):
            indirect.append(j)
        else:
            in_place |= dict.fromkeys(readers, f"out{j}")
    return in_place, indirect


def _axis_to_halve(
    context: Context, strided: Sequence[Resident], temporaries: Sequence[Resident]
) -> int | None:
    """If an operand reaches beyond one binding, or temporaries would be large."""
    for x in strided:
        if len(x.span()) * x.itemsize > context.max_binding:
            return max(range(x.ndim), key=lambda axis: (x.shape[axis] - 1) * abs(x.strides[axis]))
    if sum(x.nbytes for x in temporaries) > 2 * staging.CHUNK_BYTES:
        return next(axis for axis, length in enumerate(temporaries[0].shape) if length > 1)
    return None


def _halves(shape: Shape, axis: int) -> list[blocks.Box]:
    """Long ones begin at a multiple of 256, so that dense operands stay dense."""
    whole, length = [slice(0, n) for n in shape], shape[axis]
    middle = length // 2 & -ALIGNMENT or length // 2
    return [
        (*whole[:axis], half, *whole[axis + 1 :])
        for half in (slice(0, middle), slice(middle, length))
    ]


def run(
    context: Context,
    compiler: Compiler,
    program: Program,
    inputs: Sequence[Input],
    outputs: Sequence[Resident],
) -> None:
    """The outputs have one shape and are not empty. One may coincide with an input, but overlaps
    nothing else. A NumPy input is 0-d.
    """
    shape, sliced = outputs[0].shape, needs_slicing(program, inputs)
    read = [x for x in inputs if type(x) is Resident]
    buffers = {x.buffer.raw for x in read}
    if (
        not program.tables
        and all([x.dense and x.shape == shape for x in read])
        and len(outputs) == 1
        and outputs[0].dense
        and outputs[0].buffer.raw not in buffers
    ):
        access = tuple(["dense" if type(x) is Resident else "uniform" for x in inputs])
        layout, walk = layout_of(access, ("dense",), ())
        compiler(program, layout, sliced).launch(inputs, outputs, walk)
        return

    def mapped(function: Callable[[Resident], Resident]) -> tuple[list[Input], list[Resident]]:
        moved = [
            function(x.broadcast_to(shape))
            if type(x) is Resident and k not in program.tables
            else x
            for k, x in enumerate(inputs)
        ]
        return moved, list(map(function, outputs))

    # The walk follows the memory of the first output.
    order = range(len(shape)) if outputs[0].dense else blocks.memory_order(outputs[0])
    inputs, outputs = mapped(lambda x: x if outputs[0].dense else x.transpose(order))
    shape = outputs[0].shape
    for k in program.tables:
        inputs[k] = _table(context, compiler, inputs[k])  # type: ignore[arg-type]
    in_place, indirect = _sharing(program, inputs, outputs, sliced)
    arrays = [x for k, x in enumerate(inputs) if type(x) is Resident and k not in program.tables]
    strided = [x for x in (*arrays, *outputs) if not x.dense]
    axis = _axis_to_halve(context, strided, [outputs[j] for j in indirect])
    if axis is not None:
        for box in _halves(shape, axis):
            run(context, compiler, program, *mapped(lambda x, box=box: x.part(box)))  # type: ignore[misc]
        return
    written = [context.empty(shape, x.type) if j in indirect else x for j, x in enumerate(outputs)]
    accesses = tuple(
        in_place.get(k) or ("table" if k in program.tables else x.access(shape))
        if type(x) is Resident
        else "uniform"
        for k, x in enumerate(inputs)
    )
    padded = not any(x.buffer.foreign for x in arrays)
    layout, walk = layout_of(accesses, tuple(x.access(shape) for x in written), shape, padded)
    compiler(program, layout, sliced).launch(inputs, written, walk)
    for j in indirect:
        copy(context, compiler, written[j], outputs[j])


def _is_run_of_words(source: Resident, target: Resident) -> bool:
    """Whether the driver's own command can make the copy."""
    size = 0 if target.dense else target.nbytes  # a dense array's last word is its own
    return bool(
        source.size == target.size
        and source.is_contiguous
        and target.is_contiguous
        and (source.offset * source.itemsize | target.offset * target.itemsize | size) % 4 == 0
        and source.buffer.raw is not target.buffer.raw
        and source.buffer.raw.usage & wgpu.BufferUsage.COPY_SRC
        and target.buffer.raw.usage & wgpu.BufferUsage.COPY_DST
    )


def copy(context: Context, compiler: Compiler, source: Input, target: Resident) -> None:
    """`source` broadcasts to `target`, which it does not overlap and which is not empty."""
    if isinstance(source, Resident) and _is_run_of_words(source, target):
        context.copy_run(source, target)
    else:
        run(context, compiler, identity(target.type), [source], [target])


def copied(context: Context, compiler: Compiler, source: Resident) -> Resident:
    """A dense copy."""
    target = context.empty(source.shape, source.type)
    copy(context, compiler, source, target)
    return target
