"""Evaluates a program block by block, so that its temporaries stay in the cache."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from gpufma.backends.reference import costs, threads
from gpufma.backends.reference.floats import floating
from gpufma.backends.reference.primitives import PRIMITIVES, Site
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.caching import per_program
from gpufma.core.types import INDEX, require_format
from gpufma.ir.program import Apply, Lookup, Loop, Program, Region, dying

# Smaller blocks fit the cache better, but threads then wait for each other at the GIL.
_BLOCK, _BLOCK_OF_FEW_PASSES, _FEW_PASSES = 1 << 17, 1 << 18, 12

# Stands for a value that is not alive, and for no room.
_NOTHING = floating.NO_ROOM

# A step updates the list of all values. After those come no room, and the room for the result.
Step: TypeAlias = Callable[[list[Bits]], None]
HostRun: TypeAlias = Callable[[Sequence[Bits], Sequence[Bits]], None]


def _application(program: Program, statement: Apply, dead: list[int], ieee: bool) -> Step:
    result, op, args, rounding = statement
    element = program.types[result]
    fmt = require_format(element) if ieee and op.rounded else None
    in_place = floating.in_place(op, fmt, rounding) if fmt else None
    site = Site(op, program.types[args[-1]], element, rounding, ieee)
    function = in_place or PRIMITIVES[op](site)
    if in_place:
        is_last = statement is program.body[-1] and program.outputs == (result,)
        args = (*args, -1 if is_last else -2)
    visible = fmt if result in program.nan_visible else None

    def step(values: list[Bits]) -> None:
        bits = function(*[values[arg] for arg in args])
        values[result] = floating.canonical(bits, visible) if visible else bits
        for value in dead:
            values[value] = _NOTHING

    return step


def _lookup(statement: Lookup) -> Step:
    def step(values: list[Bits]) -> None:
        table, position = values[statement.table], values[statement.position]
        values[statement.result] = table[position + statement.offset]

    return step


def _loop(program: Program, loop: Loop, dead: list[int], ieee: bool) -> Step:
    body = _steps(program, loop.body, [carry.update for carry in loop.carries], (), ieee)

    def step(values: list[Bits]) -> None:
        state = [values[carry.initial] for carry in loop.carries]
        for i in range(int(values[loop.begin][0]), int(values[loop.end][0])):
            values[loop.counter] = np.array([i], INDEX.bits)
            for carry, bits in zip(loop.carries, state):
                values[carry.current] = bits
            for inner in body:
                inner(values)
            state = [values[carry.update] for carry in loop.carries]
        for carry, bits in zip(loop.carries, state):
            values[carry.result], values[carry.current] = bits, _NOTHING
        for value in dead:
            values[value] = _NOTHING

    return step


def _steps(
    program: Program, region: Region, kept: Collection[int], given: Iterable[int], ieee: bool
) -> list[Step]:
    steps = []
    for statement, dead in zip(region, dying(region, kept, given)):
        if isinstance(statement, Apply):
            steps.append(_application(program, statement, dead, ieee))
        elif isinstance(statement, Loop):
            steps.append(_loop(program, statement, dead, ieee))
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
        self._steps: dict[bool, list[Step]] = {}
        self._slots = [
            np.array([program.constants[k]], element.bits) if k in program.constants else _NOTHING
            for k, element in enumerate(program.types)
        ][len(program.inputs) :]
        few = not program.loops and costs.nest(program).cost <= _FEW_PASSES
        # Programs with very many live values take smaller blocks, to bound their memory.
        self.block = min(_BLOCK_OF_FEW_PASSES if few else _BLOCK, (1 << 22) // program.peak_values)

    @np.errstate(all="ignore")
    def run_block(
        self, integers_only: bool, inputs: Sequence[Bits], outputs: Sequence[Bits]
    ) -> None:
        program, first, ieee = self._program, outputs[0], floating.is_ieee() and not integers_only
        if ieee not in self._steps:
            given = range(len(inputs))
            self._steps[ieee] = _steps(program, program.body, program.outputs, given, ieee)
        shape, tables = first.shape, program.tables
        values = [_flat(x, x.shape if k in tables else shape) for k, x in enumerate(inputs)]
        # The room is written only after the inputs are read.
        room = first.ravel() if blocks.is_packed(first) else _NOTHING
        values += *self._slots, _NOTHING, room
        for step in self._steps[ieee]:
            step(values)
        results = [values[k] for k in program.outputs]
        if len(outputs) > 1:  # a result may be an input that another output is about to overwrite
            results = [
                x.copy() if any(np.may_share_memory(x, y) for y in inputs) else x for x in results
            ]
        for result, output in zip(results, outputs):
            if result is not room:
                output[...] = result.reshape(shape if len(result) > 1 else ())

    def run_blocks(
        self, integers_only: bool, inputs: Sequence[Bits], outputs: Sequence[Bits]
    ) -> None:
        def work(box: blocks.Box) -> None:
            parts = self._program.parts(inputs, box)
            self.run_block(integers_only, parts, [output[box] for output in outputs])

        threads.for_each(work, blocks.boxes(outputs[0].shape, self.block))


_evaluator = per_program(_Evaluator)


def prepare(program: Program, size: int, integers_only: bool = False) -> HostRun:
    """For outputs of `size` elements, as a `Map` describes them."""
    evaluator = _evaluator(program)
    return partial(
        evaluator.run_block if size <= evaluator.block else evaluator.run_blocks, integers_only
    )


def run(
    program: Program, inputs: Sequence[Bits], outputs: Sequence[Bits], integers_only: bool = False
) -> None:
    prepare(program, outputs[0].size, integers_only)(inputs, outputs)


def mapped(program: Program, inputs: Sequence[Bits]) -> Sequence[Bits]:
    """The outputs for inputs of one shape. Those of the identity are the inputs themselves."""
    if program.is_identity:
        return inputs
    outputs = [np.empty(inputs[0].shape, element.bits) for element in program.output_types]
    evaluator = _evaluator(program)
    for box in blocks.boxes(inputs[0].shape, evaluator.block):  # the caller may be on a thread
        evaluator.run_block(
            False, program.parts(inputs, box), [blocks.within(x, box) for x in outputs]
        )
    return outputs
