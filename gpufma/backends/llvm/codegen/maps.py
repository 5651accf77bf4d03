"""The code of a map: a body for each program, and one driver that feeds them all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpufma.backends.llvm.codegen import statements
from gpufma.backends.llvm.codegen.emitter import WORD, Function, Module, Processor, Register
from gpufma.backends.llvm.codegen.walks import Shared, Walk, data, entry_point
from gpufma.ir.program import Program

# An operation takes this many registers at once, which hides its latency.
_INTERLEAVED = 4
# Instructions. Shorter code waits for memory, and longer code would compile too slowly.
_CHAINS = range(8, 800)


class MapForm(NamedTuple):
    program: Program
    scalars: frozenset[int]  # the inputs that are the same for all elements


class MapPlan(NamedTuple):
    """The first words of a plan. A walk for each operand follows; that of a scalar or a table has
    an item size of 0.
    """

    body: int
    lanes: int
    inputs: int
    operands: int
    block: int  # the most elements for one call of the body
    row: int  # a block ends at each multiple of this
    room: int  # bytes of scratch memory for each operand
    walk_bytes: int


def per_register(processor: Processor, program: Program) -> int:
    """How many elements one register holds. The 16-bit formats are computed in float32."""
    return processor.vector_bytes // max(4, *(element.itemsize for element in program.types))


def lanes_of(processor: Processor, program: Program) -> int:
    size = (
        len(program.types) + _CHAINS.start if program.loops else statements.size(processor, program)
    )
    return per_register(processor, program) * (_INTERLEAVED if size in _CHAINS else 1)


def write_body(module: Module, form: MapForm) -> None:
    """`body(addresses, count, stop)` works in whole vectors. It loads each before it stores any.

    An error is signalled in the word after `stop`.
    """
    program, lanes = form.program, lanes_of(module.processor, form.program)
    code = Function(module, "body", [WORD] * 3)
    addresses, count, stop = code.parameters
    types = (*program.input_types, *program.output_types)
    starts = [addresses.word(k).load() for k in range(len(types))]
    whole = {k: starts[k] for k in program.tables}
    whole |= {k: statements.load(starts[k], types[k], 0).splat(lanes) for k in form.scalars}

    def turn(i: Register) -> None:
        places = [start + i * element.itemsize for start, element in zip(starts, types)]
        inputs = [
            whole.get(k) or statements.load(places[k], types[k], lanes)
            for k in range(len(program.inputs))
        ]
        absent = None
        if program.stops or program.signal is not None:
            left = (count - i).min(lanes).resized(32).splat(lanes)
            absent = code.lane_numbers(lanes).resized(32) >= left
        around = statements.Surroundings(form.scalars, absent, stop)
        outputs = statements.applied(code, program, inputs, lanes, around)
        if absent and program.signal is not None:
            signals = absent.choose(outputs[-1].like(0), outputs.pop())
            with code.when(signals.differs(0).any()):
                stop.word(1).store(signals.reduced("or").resized(64))
        for place, value in zip(places[len(inputs) :], outputs):
            statements.store(place, value)

    code.round(statements.first_mode(program.body))
    code.loop(0, count, turn, step=lanes)
    code.finish()


def write_driver(module: Module, shared: Shared) -> None:
    """`run_map(plan, arrays, begin, end)`. The arrays are the operands, the scratch memory, and a
    word that asks loops to stop, with one for the signal. Scratch memory has a word and then room
    for each operand.
    """

    def write(
        code: Function, plan: Register, arrays: Register, begin: Register, end: Register
    ) -> None:
        fields = (plan.word(k).load() for k in range(len(MapPlan._fields)))
        body, lanes, inputs, operands, block, row, room_bytes, walk_bytes = fields
        addresses, stop = data(arrays, operands), data(arrays, operands + 1)

        def operand(k: Register) -> tuple[Register, Register, Register]:
            """Its walk, its data, and its room."""
            room = (addresses.word(operands) + 63 & -64) + k * room_bytes
            return plan.word(len(MapPlan._fields)) + k * walk_bytes, data(arrays, k), room

        def one_block(start: Register) -> Sequence[Register]:
            most = (row - start % row).min(block).min(end - start)
            count = (most < lanes).choose(most, most & -lanes)

            def find_input(k: Register) -> None:
                walk, base, room = operand(k)
                addresses.word(k).store(base)
                with code.when(walk.word(Walk.ITEMSIZE).load().differs(0)):
                    addresses.word(k).store(
                        code.call(shared.fetch, walk, base, start, count, lanes, room)
                    )

            def find_output(k: Register) -> None:
                walk, base, room = operand(k)
                address = code.call(shared.in_place, walk, base, start, count, lanes)
                addresses.word(k).store(address.differs(0).choose(address, room))

            def deliver(k: Register) -> None:
                walk, base, room = operand(k)
                with code.when(addresses.word(k).load().equals(room)):
                    code.call(shared.copy, walk, base, start, count, room, 1)

            code.loop(0, inputs, find_input)
            code.loop(inputs, operands, find_output)
            code.call(body, addresses, count, stop)
            with code.when(stop.load(volatile=True).differs(0)):
                code.finish_early()
            code.loop(inputs, operands, deliver)
            return [start + count]

        code.repeat([begin], lambda start: start < end, one_block)

    entry_point(module, "run_map", 4, write)
