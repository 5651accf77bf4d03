"""Runs a kernel on arrays that lie on the adapter, whatever their strides, sizes and overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import wgpu

from gpufma.backends.memory import ALIGNMENT, Resident, View, coincide
from gpufma.backends.wgpu.codegen.costs import needs_slicing
from gpufma.backends.wgpu.codegen.layout import InPlace, Layout, layout_of
from gpufma.backends.wgpu.runtime import staging
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.kernels import CompiledKernel
from gpufma.core import blocks
from gpufma.core.blocks import Shape
from gpufma.ir.program import Program, identity

# Gives the kernel for a program and a layout, sliced or not.
Compiler: TypeAlias = Callable[[Program, Layout, bool], CompiledKernel]
# Takes the inputs and the outputs. The outputs have one shape and are not empty. One may coincide
# with an input, but overlaps nothing else. A NumPy input is 0-d.
Launch: TypeAlias = Callable[[Sequence[View], Sequence[Resident]], None]


def _mapped(
    program: Program,
    inputs: Sequence[View],
    outputs: Sequence[Resident],
    function: Callable[[Resident], Resident],
) -> tuple[list[View], list[Resident]]:
    """`function` of each operand that varies between elements, in the shape of the outputs."""
    shape = outputs[0].shape
    moved = [
        function(x.broadcast_to(shape)) if type(x) is Resident and k not in program.tables else x
        for k, x in enumerate(inputs)
    ]
    return moved, list(map(function, outputs))


def _in_walking_order(
    program: Program, inputs: Sequence[View], outputs: Sequence[Resident]
) -> tuple[list[View], list[Resident]]:
    """The walk follows the memory of the first output."""
    if outputs[0].dense:
        return _mapped(program, inputs, outputs, lambda x: x)
    order = blocks.memory_order(outputs[0].strides)
    return _mapped(program, inputs, outputs, lambda x: x.transpose(order))


def _sharing(
    program: Program, inputs: Sequence[View], outputs: Sequence[Resident], sliced: bool
) -> tuple[dict[int, InPlace], list[int]]:
    """The inputs that read an output's binding, and the outputs that need a temporary.

    A buffer cannot be bound twice, once writable. Narrow strided outputs are bound as atomics.
    """
    in_place: dict[int, InPlace] = {}
    indirect = []
    for j, output in enumerate(outputs):
        raw = output.buffer.raw
        readers = {
            k: x for k, x in enumerate(inputs) if type(x) is Resident and x.buffer.raw is raw
        }
        readable = not sliced and (output.dense or output.itemsize >= 4)
        if any(x.buffer.raw is raw for x in outputs[:j]) or not all(
            readable and k not in program.tables and x.type is output.type and coincide(x, output)
            for k, x in readers.items()
        ):
            indirect.append(j)
        else:
            in_place |= dict.fromkeys(readers, InPlace(j))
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


def _prepare(
    context: Context,
    compiler: Compiler,
    program: Program,
    sliced: bool,
    given: Sequence[View],
    targets: Sequence[Resident],
) -> Launch:
    """One launch of a kernel, or else a step that brings the call nearer to that.

    The functions here must not refer to an array of this call, which they would keep alive.
    """
    given, targets = _in_walking_order(program, given, targets)
    arrays = {k: x for k, x in enumerate(given) if type(x) is Resident}
    tables = {k: arrays.pop(k) for k in program.tables}
    if any(x.nbytes + ALIGNMENT > context.max_binding for x in tables.values()):
        raise ValueError(
            "on this adapter, a table or a polynomial's coefficients may take at most "
            f"{context.max_binding - ALIGNMENT:,} bytes"
        )
    loose = [k for k, x in tables.items() if not x.is_contiguous]
    in_place, indirect = _sharing(program, given, targets, sliced)
    strided = [x for x in (*arrays.values(), *targets) if not x.dense]
    axis = _axis_to_halve(context, strided, [targets[j] for j in indirect])
    halves = [] if axis is None else _halves(targets[0].shape, axis)
    layout, walk = layout_of(program, given, targets, in_place)
    again = partial(run, context, compiler, program)

    def with_tables_copied(inputs: Sequence[View], outputs: Sequence[Resident]) -> None:
        packed = [
            copied(context, compiler, x) if k in loose and isinstance(x, Resident) else x
            for k, x in enumerate(inputs)
        ]
        again(packed, outputs)

    def in_halves(inputs: Sequence[View], outputs: Sequence[Resident]) -> None:
        inputs, outputs = _in_walking_order(program, inputs, outputs)
        for box in halves:
            again(*_mapped(program, inputs, outputs, partial(Resident.part, box=box)))

    def through_temporaries(inputs: Sequence[View], outputs: Sequence[Resident]) -> None:
        inputs, outputs = _in_walking_order(program, inputs, outputs)
        written = [
            context.empty(x.shape, x.type) if j in indirect else x for j, x in enumerate(outputs)
        ]
        again(inputs, written)
        for j in indirect:
            copy(context, compiler, written[j], outputs[j])

    def directly(inputs: Sequence[View], outputs: Sequence[Resident]) -> None:
        # The walk holds the strides. An array's window does not depend on the order of its axes.
        compiler(program, layout, sliced).launch(inputs, outputs, walk)

    if loose:
        return with_tables_copied
    if halves:
        return in_halves
    return through_temporaries if indirect else directly


def prepare(
    context: Context,
    compiler: Compiler,
    program: Program,
    inputs: Sequence[View],
    outputs: Sequence[Resident],
) -> Launch:
    """For all operands that agree with these in `memory.layout` and `memory.sharing`."""
    whole = _prepare(context, compiler, program, False, inputs, outputs)
    if not program.loops:
        return whole
    sliced = _prepare(context, compiler, program, True, inputs, outputs)

    def by_loop_counts(inputs: Sequence[View], outputs: Sequence[Resident]) -> None:
        (sliced if needs_slicing(program, inputs) else whole)(inputs, outputs)

    return by_loop_counts


def run(
    context: Context,
    compiler: Compiler,
    program: Program,
    inputs: Sequence[View],
    outputs: Sequence[Resident],
) -> None:
    """A `Launch` that is not repeated."""
    sliced = needs_slicing(program, inputs)
    _prepare(context, compiler, program, sliced, inputs, outputs)(inputs, outputs)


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


def copy(context: Context, compiler: Compiler, source: View, target: Resident) -> None:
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
