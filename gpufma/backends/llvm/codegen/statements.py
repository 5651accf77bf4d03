"""A program's statements as LLVM IR, on vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpufma.backends.llvm.codegen.emitter import Function, Kind, Processor, Register
from gpufma.backends.llvm.codegen.formats import NEAREST, canonical
from gpufma.backends.llvm.codegen.primitives import PRIMITIVES, Site
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64, INDEX, MASK, Format, Type
from gpufma.ir.program import Apply, Lookup, Loop, Program, Region, Statement, walk
from gpufma.ops.arithmetic import FMA
from gpufma.ops.integers import QUOTIENT

# Beyond this many instructions, each kind of long operation becomes a function. LLVM's time grows
# faster than the length of straight code.
INLINE_LIMIT = 1500
_LONG = 8


def kind_of(element: Type, lanes: int) -> Kind:
    return Kind(1 if element is MASK else 8 * element.itemsize, lanes)


def load(address: Register, element: Type, lanes: int) -> Register:
    """In a mask, any byte but 0 is true."""
    stored = address.load(Kind(8 * element.itemsize, lanes))
    return stored.differs(0) if element is MASK else stored


def store(address: Register, value: Register) -> None:
    address.store(value.resized(8) if value.kind.width == 1 else value)


def instructions(processor: Processor, program: Program, statement: Statement) -> int:
    """Roughly, for one register of operands; for a loop, without its body."""
    if not isinstance(statement, Apply):
        return (
            2 if isinstance(statement, Loop) or program.types[statement.position] is INDEX else 16
        )
    element = program.types[statement.result]
    if statement.op is FMA and not processor.has_fma:
        return 400 if element is FLOAT64 else 40
    if statement.op is QUOTIENT:  # no processor divides vectors of integers
        return 60
    narrow = any(program.types[k].itemsize == 2 for k in (statement.result, *statement.args))
    return 40 if narrow and not statement.op.moves_bits else 1 if statement.op.rounded else 3


def size(processor: Processor, program: Program) -> int:
    return sum(instructions(processor, program, statement) for statement in walk(program.body))


def first_mode(region: Region, default: Rounding = NEAREST) -> Rounding:
    """Setting it before a loop saves changing the mode in each turn."""
    rounded = (s.rounding for s in walk(region) if isinstance(s, Apply) and s.op.rounded)
    return next(rounded, default)


class Surroundings(NamedTuple):
    """What a map knows beyond its inputs."""

    scalars: frozenset[int] = frozenset()  # the inputs that are the same in all lanes
    absent: Register | None = None  # the mask of the lanes beyond the last element
    stop: Register | None = None  # once the word here is not 0, a loop ends the whole function


class _Writer:
    def __init__(self, code: Function, program: Program, lanes: int, around: Surroundings) -> None:
        self._code, self._program, self._lanes = code, program, lanes
        self._absent, self._stop = around.absent, around.stop
        self._uniform = {
            *around.scalars,
            *program.constants,
            *(loop.counter for loop in program.loops),
        }
        self._calls = size(code.module.processor, program) > INLINE_LIMIT
        self.values = {
            k: code.constant(kind_of(program.types[k], lanes), bits)
            for k, bits in program.constants.items()
        }
        self._counters: dict[int, Register] = {}

    def _scalar(self, value: int) -> Register:
        return self._counters.get(value) or self.values[value].lane(0).resized(64)

    def _apply(self, statement: Apply) -> Register:
        code, program, primitive = self._code, self._program, PRIMITIVES[statement.op]
        site = Site(program.types[statement.args[-1]], program.types[statement.result])
        operands = [self.values[k] for k in statement.args]
        if self._uniform.issuperset(statement.args):
            self._uniform.add(statement.result)
        if statement.op.rounded:
            code.round(statement.rounding)
        if self._calls and instructions(code.module.processor, program, statement) > _LONG:
            name = "_".join(map(str, [statement.op, *site, code.mode.name, self._lanes]))
            if name not in code.module.functions:
                function = Function(code.module, name, [x.kind for x in operands], code.mode)
                function.finish(primitive(site, *function.parameters))
            result = code.call(code.module.functions[name], *operands)
        else:
            result = primitive(site, *operands)
        is_visible = statement.result in program.nan_visible and not statement.op.moves_bits
        if is_visible and isinstance(site.result, Format):
            return canonical(result, site.result)
        return result

    def _lookup(self, lookup: Lookup) -> Register:
        element, positions = self._program.types[lookup.table], self.values[lookup.position]
        first = self.values[lookup.table] + lookup.offset * element.itemsize

        def at(position: Register) -> Register:
            return load(first + position.resized(64) * element.itemsize, element, 0)

        if lookup.position in self._uniform:
            return at(self._scalar(lookup.position)).splat(self._lanes)
        # The processors' own gathers are no faster than this, and some are far slower.
        return self._code.vector([at(positions.lane(k)) for k in range(self._lanes)])

    def _loop(self, loop: Loop) -> None:
        code, values = self._code, self.values

        def turn(i: Register, *currents: Register) -> list[Register]:
            if self._stop:
                with code.when(self._stop.load(volatile=True).differs(0)):
                    code.finish_early()
            self._counters[loop.counter], values[loop.counter] = i, i.resized(32).splat(self._lanes)
            values.update(zip((carry.current for carry in loop.carries), currents))
            self.region(loop.body)
            return [values[carry.update] for carry in loop.carries]

        def is_busy(done: Register, *others: Register) -> Register:
            return (~(done | self._absent if self._absent else done)).any()

        code.round(first_mode(loop.body, code.mode))
        initials = [values[carry.initial] for carry in loop.carries]
        begin, end = self._scalar(loop.begin), self._scalar(loop.end)
        results = code.loop(begin, end, turn, initials, goes_on=is_busy if loop.stops else None)
        values.update(zip((carry.result for carry in loop.carries), results))

    def region(self, statements: Region) -> None:
        for statement in statements:
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Lookup):
                self.values[statement.result] = self._lookup(statement)
            else:
                self.values[statement.result] = self._apply(statement)


def applied(
    code: Function,
    program: Program,
    inputs: Sequence[Register],
    lanes: int,
    around: Surroundings = Surroundings(),  # noqa: B008 - it is immutable
) -> list[Register]:
    """The outputs, and then any signal. A table is given as its address."""
    writer = _Writer(code, program, lanes, around)
    writer.values.update(enumerate(inputs))
    writer.region(program.body)
    return [writer.values[k] for k in program.results]
