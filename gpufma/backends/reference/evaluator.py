"""Evaluates a program block by block, so that its temporaries stay in the cache."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from gpufma.backends.reference.primitives import PRIMITIVES, Site
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.caching import per_program
from gpufma.core.types import INDEX
from gpufma.ir.program import Apply, Lookup, Loop, Program, Region, dying
from gpufma.ir.signals import raise_for

_BLOCK = 1 << 15

# Stands for a value that is not alive.
_NOTHING: Bits = np.empty(0)

# A step updates the list of all values.
Step: TypeAlias = Callable[[list[Bits]], None]
HostRun: TypeAlias = Callable[[Sequence[Bits], Sequence[Bits]], None]


def _application(program: Program, statement: Apply, dead: list[int]) -> Step:
    result, op, args, rounding = statement
    function = PRIMITIVES[op](Site(program.types[args[-1]], program.types[result], rounding))

    def step(values: list[Bits]) -> None:
        values[result] = function(*[values[arg] for arg in args])
        for value in dead:
            values[value] = _NOTHING

    return step


def _lookup(statement: Lookup) -> Step:
    def step(values: list[Bits]) -> None:
        table, position = values[statement.table], values[statement.position]
        values[statement.result] = table[position + statement.offset]

    return step


def _loop(program: Program, loop: Loop, dead: list[int]) -> Step:
    body = _steps(program, loop.body, [carry.update for carry in loop.carries], ())

    def step(values: list[Bits]) -> None:
        state = [values[carry.initial] for carry in loop.carries]
        for i in range(int(values[loop.begin][0]), int(values[loop.end][0])):
            values[loop.counter] = np.array([i], INDEX.bits)
            for carry, bits in zip(loop.carries, state):
                values[carry.current] = bits
            for inner in body:
                inner(values)
            state = [values[carry.update] for carry in loop.carries]
            if loop.stops and state[0].all():
                break
        for carry, bits in zip(loop.carries, state):
            values[carry.result], values[carry.current] = bits, _NOTHING
        for value in dead:
            values[value] = _NOTHING

    return step


def _steps(
    program: Program, region: Region, kept: Collection[int], given: Iterable[int]
) -> list[Step]:
    steps = []
    for statement, dead in zip(region, dying(region, kept, given)):
        if isinstance(statement, Apply):
            steps.append(_application(program, statement, dead))
        elif isinstance(statement, Loop):
            steps.append(_loop(program, statement, dead))
        else:
            steps.append(_lookup(statement))
    return steps


def _flat(array: Bits, shape: blocks.Shape) -> Bits:
    """`array` broadcast to `shape`, as a vector; of length 1 if all of it is one value."""
    if array.shape != shape and array.size != 1:
        array = np.broadcast_to(array, shape)
    if array.itemsize == 1:  # in a mask, any non-zero byte is true
        array = array.view(np.uint8) != 0
    return blocks.packed(array).ravel()


class _Evaluator:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._steps = _steps(program, program.body, program.results, range(len(program.inputs)))
        self._slots = [
            np.array([program.constants[k]], element.bits) if k in program.constants else _NOTHING
            for k, element in enumerate(program.types)
        ][len(program.inputs) :]
        # Programs with very many live values take smaller blocks, to bound their memory.
        self._block = min(_BLOCK, (1 << 22) // program.peak_values)

    def _run_block(self, inputs: Sequence[Bits], outputs: Sequence[Bits]) -> None:
        shape, tables = outputs[0].shape, self._program.tables
        values = [_flat(x, x.shape if k in tables else shape) for k, x in enumerate(inputs)]
        values += self._slots
        for step in self._steps:
            step(values)
        if self._program.signal is not None:
            raise_for(int(np.bitwise_or.reduce(values[self._program.signal])))
        # A result may be an input that another output is about to overwrite.
        results = [values[k].copy() for k in self._program.outputs]
        for result, output in zip(results, outputs):
            output[...] = result.reshape(shape if len(result) > 1 else ())

    def __call__(self, inputs: Sequence[Bits], outputs: Sequence[Bits]) -> None:
        for box in blocks.boxes(outputs[0].shape, self._block):
            parts = [blocks.within(x, box) for x in outputs]
            self._run_block(self._program.parts(inputs, box), parts)


@per_program
def prepare(program: Program) -> HostRun:
    """For inputs and outputs as a `Map` describes them."""
    return _Evaluator(program)


def run(program: Program, inputs: Sequence[Bits], outputs: Sequence[Bits]) -> None:
    prepare(program)(inputs, outputs)


def mapped(program: Program, inputs: Sequence[Bits]) -> Sequence[Bits]:
    """The outputs for inputs of one shape. Those of the identity are the inputs themselves."""
    if program.is_identity:
        return inputs
    outputs = [np.empty(inputs[0].shape, element.bits) for element in program.output_types]
    run(program, inputs, outputs)
    return outputs
