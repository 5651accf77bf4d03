"""A program as a table of steps for shaders/entry/evaluator.wgsl."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from gpufma.backends.wgpu.codegen.inline import Absent, Body
from gpufma.backends.wgpu.codegen.operations import Constant, expression, fma_operands
from gpufma.backends.wgpu.codegen.plans import FUSABLE
from gpufma.backends.wgpu.codegen.templates import literal, render
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64, INDEX, MASK, Type, require_format
from gpufma.ir.builder import Builder
from gpufma.ir.program import Apply, Lookup, Loop, Program, Region, defined, dying, read, walk
from gpufma.ir.rewriter import Rewriter, finish
from gpufma.ops.arithmetic import CONVERT, FMA

_MAX_REGISTERS = 1 << 12
_MAX_KINDS = 255
_PRELOADED_CONSTANTS = 8
_DIRECT_CONVERSIONS = 6
_MOVE = 0
_IMMEDIATE = 0  # as an operand; as a result, nowhere

Operand = int | Constant  # a register, or a constant


class _ThroughFloat64(Rewriter[int]):
    """Widening is exact, so this changes no bit; and sixteen kinds of conversion become seven."""

    def apply(self, statement: Apply) -> int:
        widths = (self.types[k].words for k in (statement.result, *statement.args))
        if statement.op is not CONVERT or 2 in widths:
            return super().apply(statement)
        wide = self.builder.apply(CONVERT, FLOAT64, [self.value(statement.args[0])])
        return self.builder.apply(CONVERT, self.types[statement.result], [wide], statement.rounding)


def _with_few_conversions(program: Program) -> Program:
    """Each kind of step has code of its own, and FXC's time grows with the square of their sum."""
    kinds = {
        (program.types[s.args[0]], program.types[s.result])
        for s in program.applications
        if s.op is CONVERT
    }
    if len(kinds) <= _DIRECT_CONVERSIONS:
        return program
    rewriter = _ThroughFloat64(program.types, program.body, program.results, Builder())
    rewriter.take_leaves(program, int)
    return finish(rewriter.builder, rewriter.rewrite())[0]


class _Assembler:
    def __init__(self, program: Program, absent: str) -> None:
        self.program, self._absent = program, absent
        self.wide = any(element.words == 2 for element in program.types)
        self.steps: list[list[int]] = []
        self.kinds: dict[str, int] = {}
        self.registers = 1
        self.free: list[int] = []
        self.register_of: dict[int, int] = {}
        constants = Counter(
            operand.bits
            for statement in walk(program.body)
            if not isinstance(statement, Loop)
            for operand in self._operands(statement)
            if isinstance(operand, Constant)
        )
        self.preloaded = {
            bits: self.allocate()
            for bits, uses in constants.most_common(_PRELOADED_CONSTANTS)
            if uses > 1
        }

    def allocate(self) -> int:
        if self.free:
            return self.free.pop()
        if self.registers == _MAX_REGISTERS:
            raise ValueError(f"a kernel may hold at most {_MAX_REGISTERS - 1} values at once")
        self.registers += 1
        return self.registers - 1

    def read(self, register: str, element: Type) -> str:
        word = f"{register}.x" if self.wide and element.words == 1 else register
        return f"({word} != 0u)" if element is MASK else word

    def written(self, value: str, element: Type) -> str:
        word = f"u32({value})" if element is MASK else value
        return f"vec2({word}, 0u)" if self.wide and element.words == 1 else word

    def operand(self, value: int) -> Operand:
        if value in self.program.constants:
            return Constant(self.program.constants[value])
        return self.register_of.get(value, _IMMEDIATE)

    def _operands(self, statement: Apply | Lookup) -> list[Operand]:
        operands = list(map(self.operand, read(statement)))
        if isinstance(statement, Apply) and statement.op in FUSABLE:
            fused = fma_operands(statement, require_format(self.program.types[statement.result]))
            return [x if isinstance(x, Constant) else operands[x] for x in fused]
        return operands

    def emit(self, kind: int, result: int, operands: Sequence[Operand], mode: int = 0) -> None:
        registers, borrowed = [], []
        immediate: int | None = None
        for operand in operands:
            if not isinstance(operand, Constant):
                registers.append(operand)
            elif operand.bits in self.preloaded:
                registers.append(self.preloaded[operand.bits])
            elif immediate in (None, operand.bits):
                immediate = operand.bits
                registers.append(_IMMEDIATE)
            else:
                borrowed.append(self.allocate())
                self.emit(_MOVE, borrowed[-1], [operand])
                registers.append(borrowed[-1])
        self.free += borrowed
        a, b, c = (*registers, 0, 0, 0)[:3]
        high, low = divmod(immediate or 0, 1 << 32)
        self.steps.append([result | a << 12 | kind << 24, b | c << 12 | mode << 24, low, high])

    def kind(self, statement: str) -> int:
        if len(self.kinds) == _MAX_KINDS and statement not in self.kinds:
            raise ValueError("this kernel has too many kinds of operation for an adapter; split it")
        return self.kinds.setdefault(statement, len(self.kinds) + 1)

    def define(self, k: int) -> int:
        self.register_of[k] = self.allocate()
        return self.register_of[k]

    def operation(self, statement: Apply | Lookup) -> None:
        types, general, mode = [self.program.types[k] for k in read(statement)], statement, 0
        if isinstance(statement, Apply):
            mode = statement.rounding
            if statement.op in FUSABLE:
                types, general = types[:1] * 3, statement._replace(op=FMA)
        args = [self.read(*pair) for pair in zip("abc", types)]
        text = expression(self.program, general, args, mode="mode")
        kind = self.kind(f"result = {self.written(text, self.program.types[statement.result])};")
        self.emit(kind, self.define(statement.result), self._operands(statement), mode)

    def jump_unless_below(self, index: Operand, end: Operand) -> int:
        """Emit a jump whose target, the step's last word, is set later."""
        a, b = self.read("a", INDEX), self.read("b", INDEX)
        kind = self.kind(f"position = select(instruction.w, position, {a} < {b});")
        self.emit(kind, _IMMEDIATE, [index, end])
        return len(self.steps) - 1

    def loop(self, loop: Loop) -> None:
        for carry in loop.carries:
            self.emit(_MOVE, self.define(carry.current), [self.operand(carry.initial)])
        counter = self.define(loop.counter)
        self.emit(_MOVE, counter, [self.operand(loop.begin)])
        test = self.jump_unless_below(counter, self.operand(loop.end))
        updates = [carry.update for carry in loop.carries]
        self.region(loop.body, updates)
        # An update that is itself a carry is read before any carry is assigned.
        currents = [carry.current for carry in loop.carries]
        copies = {k: self.allocate() for k in updates if k in currents}
        for value, copy in copies.items():
            self.emit(_MOVE, copy, [self.operand(value)])
        for carry in loop.carries:
            source = copies.get(carry.update) or self.operand(carry.update)
            self.emit(_MOVE, self.register_of[carry.current], [source])
            self.register_of[carry.result] = self.register_of[carry.current]
        exits = [test]
        if loop.stops:
            done = f"{self.read('a', MASK)} | {self._absent}"
            kind = self.kind(f"position = select(position, instruction.w, {done});")
            exits.append(len(self.steps))
            self.emit(kind, _IMMEDIATE, [self.register_of[currents[0]]])
        following = self.written(f"{self.read('a', INDEX)} + 1u", INDEX)
        self.emit(self.kind(f"result = {following}; position = instruction.w;"), counter, [counter])
        self.steps[-1][3] = test
        for jump in exits:
            self.steps[jump][3] = len(self.steps)
        inner = {k for statement in loop.body for k in defined(statement)}.intersection(updates)
        self.free += [counter, *copies.values(), *(self.register_of[k] for k in sorted(inner))]

    def region(self, statements: Region, kept: Sequence[int], given: Sequence[int] = ()) -> None:
        for statement, dead in zip(statements, dying(statements, kept, given)):
            if isinstance(statement, Loop):
                self.loop(statement)
            else:
                self.operation(statement)
            self.free += [self.register_of[value] for value in dead]


def table_driven(
    program: Program, load: Callable[[int, int], str], absent: Absent
) -> tuple[Body, Bits]:
    """The evaluator's statements for one element, and the table that they read as `steps`."""
    program = _with_few_conversions(program)
    assembler = _Assembler(program, absent(0))
    inputs = {k: assembler.define(k) for k in range(len(program.inputs)) if k not in program.tables}
    assembler.region(program.body, program.results, list(inputs))
    register_type = FLOAT64 if assembler.wide else INDEX
    preloaded = [(r, literal(bits, register_type)) for bits, r in assembler.preloaded.items()]
    preloaded += [(r, assembler.written(load(k, 0), program.types[k])) for k, r in inputs.items()]
    modes = {statement.rounding for statement in program.applications if statement.op.rounded}
    text = render(
        "entry/evaluator.wgsl",
        wide=assembler.wide,
        registers=assembler.registers,
        preloaded=preloaded,
        length=len(assembler.steps),
        kinds=assembler.kinds,
        modes=sorted(modes or {Rounding.NEAREST_EVEN}),
    )

    def result(k: int) -> str:
        operand = assembler.operand(k)
        source = (
            literal(operand.bits, register_type)
            if isinstance(operand, Constant)
            else f"registers[{operand}]"
        )
        return assembler.read(source, program.types[k])

    body = Body(text.splitlines(), [[result(k)] for k in program.results])
    return body, np.array(assembler.steps, np.uint32).reshape(-1)
