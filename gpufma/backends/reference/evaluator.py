"""Evaluates a program block by block, so that its temporaries stay in the cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpufma.backends.reference import costs, exact, integer, threads
from gpufma.backends.reference.floats import floating
from gpufma.core import blocks
from gpufma.core.caching import per_program
from gpufma.core.types import FLOAT32, FLOAT64, INDEX, Bits, Format, Rounding, require_format
from gpufma.ir.program import LEAVES, ROUNDED, Node, Program

# Smaller blocks fit the cache better, but threads then wait for each other at the GIL.
_BLOCK, _BLOCK_OF_FEW_PASSES, _FEW_PASSES = 1 << 17, 1 << 18, 12

Step = Callable[[list[Any]], None]


class _Evaluator(NamedTuple):
    slots: list[Any]  # one for each node that is no input, with the constants filled in
    steps: list[Step]


def _converter(source: Any, target: Format, mode: Rounding, ieee: bool) -> Callable[[Bits], Bits]:
    if source is INDEX:
        from_float64 = _converter(FLOAT64, target, mode, ieee)
        return lambda x: from_float64(x.astype(np.float64).view(np.uint64))
    if source is target:
        return np.copy if ieee else lambda x: exact.canonical(x.copy(), target)
    if ieee:
        return lambda x: floating.narrow(floating.widen(x, source), target, mode)
    return lambda x: integer.convert(x, source, target, mode)


def _function(program: Program, k: int, ieee: bool) -> Callable[..., Bits]:
    node = program.nodes[k]
    source = program.nodes[node.args[-1]].type
    if node.op in ("carry", "result"):
        return lambda x: x
    if node.op == "lookup":
        return lambda table, index: table[index + node.attr]
    if ieee and source in (FLOAT32, FLOAT64) and node.op in floating.EXACT:
        return floating.exactly(node.op, require_format(source))
    if node.op not in ROUNDED:
        operation = exact.OPERATIONS[node.op]
        return lambda *x: operation(*x, source)
    fmt, mode = require_format(node.type), Rounding(node.attr)
    if node.op == "convert":
        return _converter(source, fmt, mode, ieee)
    fast = floating.arithmetic(node.op, fmt, mode) if ieee else None
    return fast or integer.arithmetic(node.op, fmt, mode)


def _operation_step(program: Program, k: int, ieee: bool) -> Step:
    node = program.nodes[k]
    fmt: Any = node.type
    on_floats = ieee and node.op in ROUNDED
    in_place = floating.in_place(node.op, fmt, Rounding(node.attr)) if on_floats else None
    function = in_place or _function(program, k, ieee)
    # The last slot is the room for the program's result, and the one before it stays None.
    last = k == program.outputs[0] == len(program.nodes) - 1 and len(program.outputs) == 1
    args = node.args if in_place is None else (*node.args, -1 if last else -2)
    canonical = on_floats and k in program.nan_visible
    dead = [arg for arg in node.args if program.last_use[arg] == k]

    def step(values: list[Any]) -> None:
        result = function(*[values[arg] for arg in args])
        values[k] = floating.canonical(result, fmt) if canonical else result
        for arg in dead:
            values[arg] = None

    return step


def _loop_step(k: int, loop: Node, end: Node, body: list[Step]) -> Step:
    updates = end.updates

    def step(values: list[Any]) -> None:
        for i in range(*(int(values[bound][0]) for bound in loop.args)):
            values[k] = np.array([i], INDEX.bits)
            for inner in body:
                inner(values)
            for carry, value in [(carry, values[update]) for carry, update in updates]:
                values[carry] = value

    return step


@per_program
def _evaluator(program: Program, ieee: bool) -> _Evaluator:
    bodies: list[list[Step]] = [[]]
    for k, node in enumerate(program.nodes):
        if node.op == "loop":
            bodies.append([])
        elif node.op == "end":
            body, loop = bodies.pop(), node.args[0]
            bodies[-1].append(_loop_step(loop, program.nodes[loop], node, body))
        elif node.op not in LEAVES:
            bodies[-1].append(_operation_step(program, k, ieee))
    slots = [
        np.array([node.attr], node.type.bits) if node.op == "constant" else None
        for node in program.nodes[len(program.inputs) :]
    ]
    return _Evaluator(slots, bodies[0])


def _flat(array: Bits, shape: tuple[int, ...]) -> Bits:
    """`array` broadcast to `shape`, as a vector; of length 1 if all of it is one value."""
    if array.shape != shape and array.size != 1:
        array = np.broadcast_to(array, shape)
    if array.dtype.kind == "b":  # any non-zero byte is true
        array = array.view(np.uint8) != 0
    return blocks.packed(array).ravel()


@np.errstate(all="ignore")
def evaluate(
    program: Program, vectors: list[Bits], integers_only: bool = False, room: Bits | None = None
) -> list[Bits]:
    """Of packed vectors of one length or of length 1. A result may be an input or a constant, or
    lie in `room`, a packed vector which is written only after the inputs are read.
    """
    slots, steps = _evaluator(program, floating.is_ieee() and not integers_only)
    values: list[Any] = [*vectors, *slots, None, room]
    for step in steps:
        step(values)
    return [values[k] for k in program.outputs]


def _run_block(
    program: Program, inputs: Sequence[Bits], outputs: Sequence[Bits], integers_only: bool
) -> None:
    shape = outputs[0].shape
    vectors = [_flat(x, x.shape if k in program.tables else shape) for k, x in enumerate(inputs)]
    room = outputs[0].reshape(-1) if blocks.is_packed(outputs[0]) else None
    results = evaluate(program, vectors, integers_only, room)
    if len(outputs) > 1:  # a result may be an input that another output is about to overwrite
        results = [
            x.copy() if any(np.may_share_memory(x, y) for y in inputs) else x for x in results
        ]
    for result, output in zip(results, outputs):
        output[...] = (  # which costs nothing if the result lies there
            result if len(shape) == 1 else result.reshape(shape if len(result) > 1 else ())
        )


def run(
    program: Program, inputs: Sequence[Bits], outputs: Sequence[Bits], integers_only: bool = False
) -> None:
    """Fill non-empty `outputs` of one shape. One may be an input, but may not overlap otherwise."""
    # Programs with very many live values take smaller blocks, to bound their memory.
    few = not program.loops and costs.passes_each(program, ()) <= _FEW_PASSES
    block = min(_BLOCK_OF_FEW_PASSES if few else _BLOCK, (1 << 22) // program.peak_values)
    if outputs[0].size <= block:
        _run_block(program, inputs, outputs, integers_only)
        return

    def work(box: blocks.Box) -> None:
        parts = [x if k in program.tables else blocks.part(x, box) for k, x in enumerate(inputs)]
        _run_block(program, parts, [output[box] for output in outputs], integers_only)

    threads.for_each(work, blocks.boxes(outputs[0].shape, block))
