"""Checks each new kernel against the host: a canary speaks only for the shader it ran in."""

from __future__ import annotations

from functools import cache

import numpy as np

from gpufma.codegen.layout import Walk
from gpufma.formats import INDEX, Bits, Format, Type
from gpufma.host import elementwise as host
from gpufma.probing import cases
from gpufma.runtime.kernels import CompiledKernel, Input
from gpufma.runtime.transfer import download, uploaded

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


def _passes_once(kernel: CompiledKernel, scalar_case: int) -> bool:
    context, program, layout = kernel.context, kernel.program, kernel.layout
    iterations = 3 if len(program.loops) < 4 else 1
    columns = [_column(node.type, k, iterations) for k, node in enumerate(program.inputs)]
    outputs = [context.empty((_COUNT,), element) for element in program.output_types]
    inputs: list[Input] = []
    for k, (node, how) in enumerate(zip(program.inputs, layout.access)):
        if how == "uniform":
            columns[k] = columns[k][scalar_case, ...]
            inputs.append(columns[k])
            continue
        if how.startswith("out"):
            columns[k] = columns[layout.access.index(how)]
        inputs.append(resident := uploaded(context, columns[k], node.type))
        if how.startswith("out"):
            outputs[int(how[3:])] = resident
    ones = (1,) * (layout.rank - 1)
    strides = {k: (1, *ones) for k, how in enumerate(layout.access) if how == "strided"}
    kernel.launch(inputs, outputs, Walk((_COUNT, *ones), strides), budget=1)
    expected, actual = ([np.empty(_COUNT, t.bits) for t in program.output_types] for _ in range(2))
    host.run(program, columns, expected)
    for output, array in zip(outputs, actual):
        download(context, output, array)
    return all(map(np.array_equal, actual, expected))


def passes(kernel: CompiledKernel) -> bool:
    has_scalars = any(
        how == "uniform" and node.type is not INDEX
        for node, how in zip(kernel.program.inputs, kernel.layout.access)
    )
    # Scalars are the same for a whole dispatch, so they take turns: ordinary ones, then a hard one.
    scalar_cases = (0, 1, _ORDINARY // 2, _ORDINARY) if has_scalars else (0,)
    return all(_passes_once(kernel, case) for case in scalar_cases)
