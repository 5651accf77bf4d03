"""Checks all new machine code against the reference, before its first result is used."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpufma.backends import checking, protocol
from gpufma.backends.llvm.runtime.jit import CannotCompile
from gpufma.backends.llvm.runtime.mapping import CompiledMap, MapRun
from gpufma.backends.llvm.runtime.reducing import CompiledDigits, CompiledFold, RowLayout
from gpufma.backends.reference.backend import REFERENCE
from gpufma.backends.reference.evaluator import HostRun
from gpufma.core import cases
from gpufma.core.binary import Bits
from gpufma.core.types import require_format
from gpufma.ir.jobs import Contraction, Reduction, Sum
from gpufma.ir.slicing import nest_of

_STEPS = 5000  # that the reference may take for one check
_LONG = 600  # terms, which are more than a block


def _require_same(actual: Bits, expected: Bits, operands: Sequence[Bits]) -> None:
    if fault := checking.difference(actual, expected, operands):
        raise CannotCompile(f"the machine code {fault}")


def check_map(compiled: CompiledMap) -> None:
    program, scalars = compiled.form
    steps, loops = nest_of(program, lambda _: 1), len(program.loops)
    turns = next((n for n in (3, 2) if steps.total([n] * loops) <= _STEPS), 1)
    for inputs, expected, signal in checking.map_trials(program, scalars, turns):
        actual = [~x for x in expected]
        found = MapRun(compiled, inputs, actual).signalled(inputs, actual)
        _require_same(np.array([found]), np.array([signal]), ())
        for pair in zip(actual, expected):
            _require_same(*pair, inputs)


def _trials(job: Reduction) -> list[tuple[list[Bits], Bits]]:
    """Many short rows and a few long ones: the operands and a wrong result, and the right one."""
    found = []
    for operands in checking.reduction_trials(job, _LONG):
        expected = checking.reduced(job, operands)
        found.append(([*operands, ~expected], expected))
    return found


def check_fold(job: Reduction, compiled: CompiledFold) -> None:
    """It may leave sums in doubt. The check of the digits speaks for those."""
    for arrays, expected in _trials(job):
        layout, actual = RowLayout(arrays), arrays[-1]
        compiled.run(layout, arrays, lambda places: actual.put(places, expected[places]))  # noqa: B023
        _require_same(actual, expected, arrays[:-1])
        actual[...] = ~expected
        doubts = compiled.in_parts(layout, arrays, range(len(actual)), layout.length // 2)
        _require_same(
            actual if doubts is None else np.where(doubts[: len(actual)], expected, actual),
            expected,
            arrays[:-1],
        )


def check_digits(job: Sum, compiled: CompiledDigits) -> None:
    for arrays, expected in _trials(job):
        compiled.settle(RowLayout(arrays), arrays, np.arange(len(expected)))
        _require_same(arrays[-1], expected, arrays[:-1])


def check_contraction(job: Contraction, run: HostRun) -> None:
    """Its bounds rest on a BLAS that computes in float64. Half of these products cancel."""
    side, depth = 16, 48
    left, right, *addends = (
        cases.ordinary(require_format(fmt), side * depth, k)[k % 3].reshape(side, depth)
        for k, fmt in enumerate(job.operands)
    )
    left[:, 24:46], right[::2, 24:46] = left[:, :22], right[::2, :22] ^ job.factors[1].sign
    operands = [*np.broadcast_arrays(left[:, np.newaxis], right), *(x[:, :side] for x in addends)]
    actual, expected = np.zeros((2, side, side), job.result.bits)
    run(operands, [actual])
    protocol.run(REFERENCE, job, operands, [expected])
    _require_same(actual.ravel(), expected.ravel(), ())
