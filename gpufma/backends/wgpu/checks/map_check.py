"""Checks each new kernel against the host: a canary speaks only for the shader it ran in."""

from __future__ import annotations

import math
from functools import cache, partial

import numpy as np

from gpufma.backends.memory import Resident, View
from gpufma.backends.reference import evaluator as host
from gpufma.backends.wgpu.codegen.costs import needs_slicing
from gpufma.backends.wgpu.codegen.layout import Access, InPlace, Walk
from gpufma.backends.wgpu.runtime.errors import require_same
from gpufma.backends.wgpu.runtime.kernels import CompiledKernel
from gpufma.backends.wgpu.runtime.staging import Chunk, stream
from gpufma.core import cases
from gpufma.core.binary import Bits
from gpufma.core.types import INDEX, Format, Type

_ORDINARY, _HARD, _COPIES = 544, 128, 8
_COUNT = _ORDINARY + _HARD * _COPIES
_WALKED = (Access.STRIDED, Access.RUNS)
_BOUND = (Access.DENSE, Access.TABLE, *_WALKED)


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


def _iterations(kernel: CompiledKernel) -> int:
    """For every loop. Nested ones multiply, and must not pass what one dispatch may take."""
    program = kernel.program
    if kernel.sliced:
        return 3 if len(program.loops) < 4 else 1
    return next((n for n in (3, 2) if not needs_slicing(program, [n] * len(program.inputs))), 1)


def _check_once(kernel: CompiledKernel, scalar_case: int) -> None:
    context, program, layout = kernel.context, kernel.program, kernel.layout
    iterations = _iterations(kernel)
    columns = [_column(element, k, iterations) for k, element in enumerate(program.input_types)]
    for k, how in enumerate(layout.access):
        if how == Access.UNIFORM:
            columns[k] = columns[k][scalar_case, ...]
        elif isinstance(how, InPlace):
            columns[k] = columns[layout.access.index(how)]
    expected = [np.empty(_COUNT, element.bits) for element in program.output_types]
    host.run(program, columns, expected)

    # What each buffer holds at first, by its position among the inputs and then the outputs.
    first = len(columns)
    contents = {k: columns[k] for k, how in enumerate(layout.access) if how in _BOUND}
    for j, results in enumerate(expected):
        read = InPlace(j) in layout.access
        contents[first + j] = columns[layout.access.index(InPlace(j))] if read else ~results
    strided = [k for k, how in enumerate(layout.access) if how in _WALKED]
    strided += [first + j for j in layout.scattered]
    # No packet divides these lengths.
    inner = (1,) * (layout.rank - 3) + (2, 49)[max(3 - layout.rank, 0) :]
    lengths = (_COUNT // math.prod(inner), *inner)

    def scattered(k: int, stored: Bits) -> Bits:
        """Rows with gaps, or else transposed and reversed. What lies between must stay."""
        if k < first and layout.access[k] == Access.RUNS:
            rows = stored[1:].reshape(-1, lengths[-1] + 2)[: _COUNT // lengths[-1], :-2]
            return rows.reshape(lengths)
        return stored[_COUNT:0:-1].reshape(lengths[::-1]).T

    def stored(k: int, values: Bits) -> Bits:
        if k not in strided:
            return values
        array = np.ones(_COUNT // lengths[-1] * (lengths[-1] + 2) + 1, values.dtype)
        scattered(k, array)[...] = values.reshape(lengths)
        return array

    types = [*program.input_types, *program.output_types]
    uploads = [(stored(k, values), types[k]) for k, values in contents.items()]
    expected = [stored(k, results) for k, results in enumerate(expected, first)]
    actual = list(map(np.empty_like, expected))

    def launch(staged: list[Resident], targets: list[Resident]) -> None:
        arrays = dict(zip(contents, staged))
        for k, target in enumerate(targets, first):
            initial, arrays[k] = arrays[k], context.empty(target.shape, target.type)
            context.copy_run(initial, arrays[k])
        views = {
            k: x.arranged(partial(scattered, k)) if k in strided else x for k, x in arrays.items()
        }
        inputs: list[View] = [views.get(k, column) for k, column in enumerate(columns)]
        outputs = [views[k] for k in range(first, len(types))]
        walk = Walk(lengths * bool(strided), {k: views[k].strides for k in strided})
        kernel.launch(inputs, outputs, walk, budget=1)
        for k, target in enumerate(targets, first):
            context.copy_run(arrays[k], target)

    stream(context, [Chunk(uploads, list(zip(actual, program.output_types)), launch)])
    for j, results in enumerate(actual):
        require_same(results, expected[j], () if j in layout.scattered else columns)


def check(kernel: CompiledKernel) -> None:
    """Raise a ShaderFault unless every bit is the host's."""
    has_scalars = any(
        how == Access.UNIFORM and element is not INDEX
        for element, how in zip(kernel.program.input_types, kernel.layout.access)
    )
    # Scalars are the same for a whole dispatch, so they take turns: ordinary ones, then a hard one.
    for case in (0, 1, _ORDINARY // 2, _ORDINARY) if has_scalars else (0,):
        _check_once(kernel, case)
