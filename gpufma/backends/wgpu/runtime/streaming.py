"""Runs kernels and copies whose operands are partly or wholly NumPy's, a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from gpufma.backends.memory import ALIGNMENT, Resident, View
from gpufma.backends.wgpu.runtime import mapping, staging
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.kernels import Input
from gpufma.backends.wgpu.runtime.mapping import Compiler
from gpufma.core import blocks
from gpufma.core.types import Type
from gpufma.ir.program import Program


def _stream(
    context: Context,
    operands: Sequence[View],
    types: Sequence[Type],
    inputs: int,
    whole: Collection[int],
    launch: Callable[[list[Input], list[Resident]], None],
) -> None:
    """The first `inputs` operands are read and the rest written. Those in `whole` are not cut."""
    shape = operands[-1].shape
    staged = [k for k, x in enumerate(operands) if not isinstance(x, Resident) and k not in whole]

    def chunk(box: blocks.Box) -> staging.Chunk:
        parts = list(operands)
        for k, x in enumerate(operands):
            if isinstance(x, Resident) and k not in whole:
                parts[k] = x.broadcast_to(shape).part(box)
            elif not isinstance(x, Resident) and k in staged:
                parts[k] = blocks.part(x, box)

        def launch_staged(sources: list[Resident], targets: list[Resident]) -> None:
            for k, array in zip(staged, sources + targets):
                parts[k] = array
            launch(parts[:inputs], parts[inputs:])  # type: ignore[arg-type]

        sources = [(parts[k], types[k]) for k in staged if k < inputs]
        targets = [(parts[k], types[k]) for k in staged if k >= inputs]
        return staging.Chunk(sources, targets, launch_staged)  # type: ignore[arg-type]

    limit = staging.CHUNK_BYTES // sum(types[k].itemsize for k in staged)
    staging.stream(context, map(chunk, blocks.boxes(shape, limit & -ALIGNMENT or limit)))


def copy(context: Context, compiler: Compiler, source: View, target: View) -> None:
    """As `elementwise.copy`; one of the two may be NumPy's."""
    if isinstance(target, Resident) and (isinstance(source, Resident) or not source.ndim):
        mapping.copy(context, compiler, source, target)
        return
    element = source.type if isinstance(source, Resident) else target.type  # type: ignore[union-attr]

    def launch(sources: list[Input], targets: list[Resident]) -> None:
        mapping.copy(context, compiler, sources[0], targets[0])

    _stream(context, [source, target], [element] * 2, 1, (), launch)


def run(
    context: Context,
    compiler: Compiler,
    program: Program,
    inputs: Sequence[View],
    outputs: Sequence[View],
) -> None:
    """As `elementwise.run`; any operand may be NumPy's."""
    launch = partial(mapping.run, context, compiler, program)
    resident = all([type(x) is Resident for x in outputs])
    if resident and all([type(x) is Resident or not x.ndim for x in inputs]):
        launch(inputs, outputs)  # type: ignore[arg-type]
        return
    types = [*(node.type for node in program.inputs), *program.output_types]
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
        launch(operands[: len(inputs)], outputs)  # type: ignore[arg-type]
    else:
        _stream(context, operands, types, len(inputs), whole, launch)
