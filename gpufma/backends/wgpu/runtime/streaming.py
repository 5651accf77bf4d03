"""Runs kernels and copies whose operands are partly or wholly NumPy's, a chunk at a time."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import cast

from gpufma.backends.memory import ALIGNMENT, Resident, View
from gpufma.backends.protocol import Run
from gpufma.backends.wgpu.runtime import mapping, staging
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.mapping import Compiler, Launch
from gpufma.core import blocks
from gpufma.core.types import Type
from gpufma.ir.program import Program


def _stream(
    context: Context,
    operands: Sequence[View],
    types: Sequence[Type],
    inputs: int,
    whole: Collection[int],
    launch: Launch,
) -> None:
    """The first `inputs` operands are read and the rest written. Those in `whole` are not cut."""
    shape = operands[-1].shape
    staged = {k: x for k, x in enumerate(operands) if not (isinstance(x, Resident) or k in whole)}

    def chunk(box: blocks.Box) -> staging.Chunk:
        parts = [
            x.broadcast_to(shape).part(box) if isinstance(x, Resident) and k not in whole else x
            for k, x in enumerate(operands)
        ]

        def launch_staged(sources: list[Resident], targets: list[Resident]) -> None:
            for k, array in zip(staged, sources + targets):
                parts[k] = array
            launch(parts[:inputs], cast("list[Resident]", parts[inputs:]))

        sources = [(blocks.part(x, box), types[k]) for k, x in staged.items() if k < inputs]
        targets = [(blocks.part(x, box), types[k]) for k, x in staged.items() if k >= inputs]
        return staging.Chunk(sources, targets, launch_staged)

    limit = staging.CHUNK_BYTES // sum(types[k].itemsize for k in staged)
    staging.stream(context, map(chunk, blocks.boxes(shape, limit & -ALIGNMENT or limit)))


def copy(context: Context, compiler: Compiler, source: View, target: View) -> None:
    """As `mapping.copy`; one of the two may be NumPy's."""
    if isinstance(target, Resident) and (isinstance(source, Resident) or not source.ndim):
        mapping.copy(context, compiler, source, target)
        return
    element = next(x.type for x in (source, target) if isinstance(x, Resident))

    def launch(sources: Sequence[View], targets: Sequence[Resident]) -> None:
        mapping.copy(context, compiler, sources[0], targets[0])

    _stream(context, [source, target], [element] * 2, 1, (), launch)


def run(
    context: Context,
    compiler: Compiler,
    program: Program,
    inputs: Sequence[View],
    outputs: Sequence[View],
) -> None:
    """As `mapping.run`; any operand may be NumPy's."""
    launch = partial(mapping.run, context, compiler, program)
    resident = all(isinstance(x, Resident) for x in outputs)
    types = [*program.input_types, *program.output_types]
    operands, whole = [*inputs, *outputs], set(program.tables)
    for k, x in enumerate(inputs):
        if isinstance(x, Resident):
            continue
        # A small input that is broadcast goes up once, so that the call need not wait for chunks.
        small = resident and x.nbytes <= staging.CHUNK_BYTES // 4
        if not x.ndim:
            whole.add(k)
        elif small or k in program.tables:
            operands[k] = context.empty(x.shape, types[k])
            copy(context, compiler, x, operands[k])
    if all(isinstance(x, Resident) or k in whole for k, x in enumerate(operands)):
        launch(operands[: len(inputs)], cast("Sequence[Resident]", outputs))
    else:
        _stream(context, operands, types, len(inputs), whole, launch)


def prepare(
    context: Context,
    compiler: Compiler,
    program: Program,
    inputs: Sequence[View],
    outputs: Sequence[View],
) -> Run:
    """As `mapping.prepare`. Beside moving a NumPy array, there is nothing worth saving."""
    targets = [x for x in outputs if isinstance(x, Resident)]
    if len(targets) == len(outputs) and all(isinstance(x, Resident) or not x.ndim for x in inputs):
        return cast("Run", mapping.prepare(context, compiler, program, inputs, targets))
    return partial(run, context, compiler, program)
