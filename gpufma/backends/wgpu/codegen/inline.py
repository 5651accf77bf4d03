"""A program as straight WGSL statements."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from gpufma.backends.wgpu.codegen.operations import constant, expression
from gpufma.backends.wgpu.codegen.plans import Plans, variant_of
from gpufma.ir.program import Apply, Lookup, Loop, Program, Region, read

# Gives the WGSL that says whether a lane lies beyond the last element, and so keeps no loop going.
Absent: TypeAlias = Callable[[int], str]


class Body(NamedTuple):
    lines: list[str]
    results: list[list[str]]  # for each output and any signal, a name for each lane


class _Writer:
    def __init__(self, program: Program, plans: Plans, lanes: int, absent: Absent) -> None:
        self._program, self._lanes, self._absent = program, range(lanes), absent
        self._variants = {s.result: variant_of(program, s, plans) for s in program.applications}
        # What hardware reads, and does not come from hardware itself, passes the guards first.
        self._admitted = {
            arg
            for s in program.applications
            if self._variants[s.result] in ("native", "widened")
            for arg in s.args
            if self._variants.get(arg, "emulated") == "emulated"
        }
        self._shared = {*program.constants, *(loop.counter for loop in program.loops)}
        self.lines: list[str] = []
        self._indent = ""

    def name(self, value: int, lane: int, stem: str = "v") -> str:
        alone = value in self._shared or len(self._lanes) == 1
        return f"{stem}{value}" if alone else f"{stem}{value}_{lane}"

    def _each_lane(self, value: int, line: Callable[[int], str]) -> None:
        lanes = [0] if value in self._shared else self._lanes
        self.lines += [self._indent + line(lane) for lane in lanes]

    def _admit(self, value: int) -> None:
        if value in self._admitted:
            suffix = self._program.types[value].suffix
            self._declare(value, lambda lane: f"{suffix}_admit({self.name(value, lane)})", stem="h")

    def _declare(
        self, value: int, text: Callable[[int], str], keyword: str = "let", stem: str = "v"
    ) -> None:
        self._each_lane(
            value, lambda lane: f"{keyword} {self.name(value, lane, stem)} = {text(lane)};"
        )

    def define(self, value: int, text: Callable[[int], str]) -> None:
        self._declare(value, text)
        self._admit(value)

    def _expression(self, statement: Apply | Lookup, lane: int) -> str:
        program, variant = self._program, self._variants.get(statement.result, "emulated")
        hardware = variant != "emulated"
        args = [
            self.name(k, lane, "h" if hardware and k in self._admitted else "v")
            for k in read(statement)
        ]
        text = expression(program, statement, args, variant)
        if hardware and statement.result in program.nan_visible:
            return f"{program.types[statement.result].suffix}_canonical({text})"
        return text

    def _loop(self, loop: Loop) -> None:
        for carry in loop.carries:
            self._declare(carry.current, partial(self.name, carry.initial), "var")
        counter, begin, end = (self.name(k, 0) for k in (loop.counter, loop.begin, loop.end))
        outer, self._indent = self._indent, self._indent + "    "
        self.lines.append(
            f"{outer}for (var {counter} = {begin}; {counter} < {end}; {counter}++) {{"
        )
        for carry in loop.carries:
            self._admit(carry.current)
        self.region(loop.body)
        # An update may itself be a carry, so all are read before any is assigned.
        for carry in loop.carries:
            self._declare(carry.current, partial(self.name, carry.update), stem="next")
        for value in (carry.current for carry in loop.carries):
            self.lines += [
                f"{self._indent}{self.name(value, lane)} = {self.name(value, lane, 'next')};"
                for lane in self._lanes
            ]
        if loop.stops:
            flag = loop.carries[0].current
            done = (f"({self.name(flag, lane)} | {self._absent(lane)})" for lane in self._lanes)
            self.lines.append(f"{self._indent}if {' & '.join(done)} {{ break; }}")
        self._indent = outer
        self.lines.append(f"{outer}}}")
        for carry in loop.carries:
            self.define(carry.result, partial(self.name, carry.current))

    def region(self, statements: Region) -> None:
        for statement in statements:
            if isinstance(statement, Loop):
                self._loop(statement)
            else:
                self.define(statement.result, partial(self._expression, statement))


def inline(
    program: Program,
    plans: Plans,
    lanes: int,
    load: Callable[[int, int], str],
    absent: Absent = lambda _: "false",
) -> Body:
    """`load(input, lane)` is an input's value. Lanes are interleaved, to overlap in time."""
    writer = _Writer(program, plans, lanes, absent)

    def leaf(value: int, lane: int) -> str:
        bits = program.constants.get(value)
        return load(value, lane) if bits is None else constant(bits, program.types[value])

    for value in range(len(program.inputs) + len(program.constants)):
        if value not in program.tables:
            writer.define(value, partial(leaf, value))
    writer.region(program.body)
    return Body(
        writer.lines, [[writer.name(k, lane) for lane in range(lanes)] for k in program.results]
    )
