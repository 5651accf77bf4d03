"""Checks each new kernel against the host: a canary speaks only for the shader it ran in."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from gpufma.blocks import Selection
from gpufma.codegen.layout import Walk
from gpufma.formats import INDEX, Bits, Format, Type
from gpufma.host import elementwise as host
from gpufma.probing import cases
from gpufma.runtime.copying import copy_whole
from gpufma.runtime.errors import require_same
from gpufma.runtime.kernels import CompiledKernel, Input
from gpufma.runtime.resident import Resident
from gpufma.runtime.staging import Chunk, stream

_ORDINARY, _HARD, _COPIES = 512, 128, 8
_COUNT = _ORDINARY + _HARD * _COPIES


@cache
def _triples(fmt: Format, seed: int) -> Bits:
    """Ordinary cases stand together, so that their packets take the fast path. Half of them have
    a first operand within 1, which keeps long formulas finite. A hard case fills its packet.
    """
    ordinary = cases.ordinary(fmt, _ORDINARY, seed)
    # The first few have full significands: they also serve as scalars, of which few are tried.
    ordinary[:, :2] |= (
        np.random.default_rng(seed).integers(fmt.min_normal, size=(3, 2), dtype=fmt.bits) | 1
    )
    first = ordinary[0, ::2]
    first[...] = first & (fmt.sign | (fmt.min_normal - 1)) | (fmt.one - fmt.min_normal)
    return np.hstack([ordinary, np.repeat(cases.hard(fmt, _HARD, seed), _COPIES, axis=1)])


def _column(element: Type, position: int, iterations: int) -> Bits:
    if isinstance(element, Format):
        return _triples(element, position // 3 % 16)[position % 3]
    if element is INDEX:
        return np.full(_COUNT, iterations, INDEX.bits)
    return np.random.default_rng(position).random(_COUNT) < 0.5


def _check_once(kernel: CompiledKernel, scalar_case: int) -> None:
    context, program, layout = kernel.context, kernel.program, kernel.layout
    iterations = 3 if len(program.loops) < 4 else 1
    columns = [_column(node.type, k, iterations) for k, node in enumerate(program.inputs)]
    # Strided inputs are stored transposed, over axes whose lengths no packet divides.
    lengths = ((1,) * layout.rank + (_COUNT // 6, 2, 3))[-layout.rank :]
    lengths = (_COUNT // math.prod(lengths[1:]), *lengths[1:])
    stored = Selection.whole(lengths[::-1]).transposed(range(len(lengths))[::-1])
    strides = {k: stored.strides for k, how in enumerate(layout.access) if how == "strided"}
    sources: dict[int, Bits] = {}
    for k, how in enumerate(layout.access):
        if how == "uniform":
            columns[k] = columns[k][scalar_case, ...]
        elif how.startswith("out"):
            columns[k] = columns[layout.access.index(how)]
        if how != "uniform":
            sources[k] = columns[k].reshape(lengths).T if k in strides else columns[k]
    expected, actual = ([np.empty(_COUNT, t.bits) for t in program.output_types] for _ in range(2))

    def launch(staged: list[Resident], targets: list[Resident]) -> None:
        # Outputs go through buffers of their own, since an input may be read from one.
        outputs = [context.empty(x.shape, x.type) for x in targets]
        inputs: list[Input] = list(columns)
        for k, resident in zip(sources, staged):
            how = layout.access[k]
            if how.startswith("out"):
                resident = copy_whole(context, resident, outputs[int(how[3:])])
            inputs[k] = resident
        kernel.launch(inputs, outputs, Walk(lengths, strides), budget=1)
        for output, target in zip(outputs, targets):
            copy_whole(context, output, target)

    uploads = [(array, program.inputs[k].type) for k, array in sources.items()]
    stream(context, [Chunk(uploads, list(zip(actual, program.output_types)), launch)])
    host.run(program, columns, expected)
    for results in zip(actual, expected):
        require_same(*results, columns)


def check(kernel: CompiledKernel) -> None:
    """Raise a ShaderFault unless every bit is the host's."""
    has_scalars = any(
        how == "uniform" and node.type is not INDEX
        for node, how in zip(kernel.program.inputs, kernel.layout.access)
    )
    # Scalars are the same for a whole dispatch, so they take turns: ordinary ones, then a hard one.
    for case in (0, 1, _ORDINARY // 2, _ORDINARY) if has_scalars else (0,):
        _check_once(kernel, case)
