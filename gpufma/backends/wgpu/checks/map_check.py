"""Checks each new kernel against the reference: a canary speaks only for the shader it ran in."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from gpufma.backends.checking import HARD, ORDINARY, Trial, map_trials
from gpufma.backends.memory import Resident, View
from gpufma.backends.wgpu.codegen.costs import needs_slicing
from gpufma.backends.wgpu.codegen.layout import Access, InPlace, Walk
from gpufma.backends.wgpu.runtime.errors import require_same
from gpufma.backends.wgpu.runtime.kernels import CompiledKernel
from gpufma.backends.wgpu.runtime.staging import Chunk, stream
from gpufma.core.binary import Bits
from gpufma.ir.signals import ERRORS

# Ordinary cases stand together, so that their packets take the fast path. A hard one fills one.
_SPREAD = np.r_[:ORDINARY, np.repeat(ORDINARY + np.arange(HARD), 8)]
_COUNT = len(_SPREAD)
_SIGNAL_SHIFT = 8
_WALKED = (Access.STRIDED, Access.RUNS)
_BOUND = (Access.DENSE, Access.TABLE, *_WALKED)


def _iterations(kernel: CompiledKernel) -> int:
    """For every loop. Nested ones multiply, and must not pass what one dispatch may take."""
    program = kernel.program
    if kernel.sliced:
        return 3 if len(program.loops) < 4 else 1
    return next((n for n in (3, 2) if not needs_slicing(program, [n] * len(program.inputs))), 1)


def _check_once(kernel: CompiledKernel, trial: Trial) -> None:
    context, program, layout = kernel.context, kernel.program, kernel.layout
    columns, expected = ([x[_SPREAD] if x.ndim else x for x in arrays] for arrays in trial[:2])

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
        kernel.launch(inputs, outputs, walk, budget=1, signal_shift=_SIGNAL_SHIFT)
        for k, target in enumerate(targets, first):
            context.copy_run(arrays[k], target)

    if program.signal is not None:  # an interrupted check may have left one
        context.synchronize()
        context.take_signals(ERRORS << _SIGNAL_SHIFT)
    stream(context, [Chunk(uploads, list(zip(actual, program.output_types)), launch)])
    if program.signal is not None:
        signal = context.take_signals(ERRORS << _SIGNAL_SHIFT) >> _SIGNAL_SHIFT
        require_same(np.array([signal]), np.array([trial.signal]))
    for j, results in enumerate(actual):
        require_same(results, expected[j], () if j in layout.scattered else columns)


def check(kernel: CompiledKernel) -> None:
    """Raise a ShaderFault unless every bit is the reference's."""
    access = kernel.layout.access
    scalars = [k for k, how in enumerate(access) if how == Access.UNIFORM]
    same_as = {k: access.index(how) for k, how in enumerate(access) if isinstance(how, InPlace)}
    for trial in map_trials(kernel.program, scalars, _iterations(kernel), same_as):
        _check_once(kernel, trial)
