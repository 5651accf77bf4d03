"""A program as a table of steps for shaders/entry/evaluator.wgsl."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from gpufma.backends.wgpu.codegen.inline import Body
from gpufma.backends.wgpu.codegen.operations import expression, fma_operands
from gpufma.backends.wgpu.codegen.plans import FUSABLE
from gpufma.backends.wgpu.codegen.templates import literal, render
from gpufma.core.types import FLOAT64, INDEX, MASK, Bits, Rounding, Type
from gpufma.ir.program import LEAVES, ROUNDED, Node, Program

_MAX_REGISTERS = 1 << 12
_PRELOADED_CONSTANTS = 8
_MOVE = 0
_IMMEDIATE = 0  # as an operand; as a result, nowhere

Operand = tuple[str, int]  # ("register", number) or ("constant", bits)


class _Assembler:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.wide = FLOAT64 in program.formats
        self.steps: list[list[int]] = []
        self.kinds: dict[str, int] = {}
        self.registers = 1
        self.free: list[int] = []
        self.register_of: dict[int, int] = {}
        constants = Counter(
            value
            for node in program.nodes
            for kind, value in self._operands(node)
            if kind == "constant"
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

    def operand(self, k: int) -> Operand:
        node = self.program.nodes[k]
        if node.op in ("constant", "table"):
            return "constant", node.attr
        return "register", self.register_of.get(k, 0)

    def _operands(self, node: Node) -> list[Operand]:
        if node.op in FUSABLE:
            return [
                self.operand(node.args[value]) if kind == "argument" else (kind, value)
                for kind, value in fma_operands(node)
            ]
        return [self.operand(k) for k in node.args]

    def emit(self, kind: int, result: int, operands: Sequence[Operand], mode: int = 0) -> None:
        registers, borrowed = [], []
        immediate: int | None = None
        for origin, value in operands:
            if origin == "register":
                registers.append(value)
            elif value in self.preloaded:
                registers.append(self.preloaded[value])
            elif immediate in (None, value):
                immediate = value
                registers.append(_IMMEDIATE)
            else:
                borrowed.append(self.allocate())
                self.emit(_MOVE, borrowed[-1], [(origin, value)])
                registers.append(borrowed[-1])
        self.free += borrowed
        a, b, c = (*registers, 0, 0, 0)[:3]
        high, low = divmod(immediate or 0, 1 << 32)
        self.steps.append([result | a << 12 | kind << 24, b | c << 12 | mode << 24, low, high])

    def kind(self, statement: str) -> int:
        return self.kinds.setdefault(statement, len(self.kinds) + 1)

    def define(self, k: int) -> int:
        self.register_of[k] = self.allocate()
        return self.register_of[k]

    def operation(self, k: int) -> None:
        node = self.program.nodes[k]
        if node.op in ("carry", "result"):
            self.emit(_MOVE, self.define(k), self._operands(node))
            return
        types = [self.program.nodes[arg].type for arg in node.args]
        general = node._replace(op="fma") if node.op in FUSABLE else node
        args = [self.read(*pair) for pair in zip("abc", types * 2 if node.op in FUSABLE else types)]
        value = self.written(expression(self.program, general, args, mode="mode"), node.type)
        mode = node.attr if node.op in ROUNDED else 0
        self.emit(self.kind(f"result = {value};"), self.define(k), self._operands(node), mode)

    def jump_unless_below(self, index: Operand, end: Operand) -> int:
        """Emit a jump whose target, the step's last word, is set later."""
        a, b = self.read("a", INDEX), self.read("b", INDEX)
        kind = self.kind(f"position = select(instruction.w, position, {a} < {b});")
        self.emit(kind, _IMMEDIATE, [index, end])
        return len(self.steps) - 1

    def close_loop(self, end: Node, test: int) -> None:
        # An update that is itself a carry is read before any carry is assigned.
        carries = {carry for carry, _ in end.updates}
        sources, copies = [], []
        for _, update in end.updates:
            sources.append(self.operand(update))
            if update in carries:
                copies.append(self.allocate())
                self.emit(_MOVE, copies[-1], sources[-1:])
                sources[-1] = "register", copies[-1]
        for (carry, _), source in zip(end.updates, sources):
            self.emit(_MOVE, self.register_of[carry], [source])
        self.free += copies
        following = self.written(f"{self.read('a', INDEX)} + 1u", INDEX)
        kind = self.kind(f"result = {following}; position = instruction.w;")
        self.emit(kind, self.register_of[end.args[0]], [self.operand(end.args[0])])
        self.steps[-1][3] = test
        self.steps[test][3] = len(self.steps)

    def assemble(self) -> None:
        dying: dict[int, list[int]] = {}
        for k, last in enumerate(self.program.last_use):
            dying.setdefault(last, []).append(k)
        tests: list[int] = []
        for k, node in enumerate(self.program.nodes):
            if node.op == "input":
                self.define(k)
            elif node.op == "loop":
                self.emit(_MOVE, self.define(k), [self.operand(node.args[0])])
                tests.append(self.jump_unless_below(self.operand(k), self.operand(node.args[1])))
            elif node.op == "end":
                self.close_loop(node, tests.pop())
            elif node.op not in LEAVES:
                self.operation(k)
            self.free += [self.register_of[d] for d in dying.get(k, ()) if d in self.register_of]


def table_driven(program: Program, load: Callable[[int, int], str]) -> tuple[Body, Bits]:
    """The evaluator's statements for one element, and the table that they read as `steps`."""
    assembler = _Assembler(program)
    assembler.assemble()
    register_type = FLOAT64 if assembler.wide else INDEX
    preloaded = [(r, literal(bits, register_type)) for bits, r in assembler.preloaded.items()]
    preloaded += [
        (assembler.register_of[k], assembler.written(load(k, 0), node.type))
        for k, node in enumerate(program.inputs)
        if node.op == "input"
    ]
    modes = {Rounding(node.attr) for node in program.nodes if node.op in ROUNDED}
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
        origin, value = assembler.operand(k)
        source = f"registers[{value}]" if origin == "register" else literal(value, register_type)
        return assembler.read(source, program.nodes[k].type)

    body = Body(text.splitlines(), [[result(k)] for k in program.outputs])
    return body, np.array(assembler.steps, np.uint32).reshape(-1)
