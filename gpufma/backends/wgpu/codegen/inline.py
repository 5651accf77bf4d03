"""A program as straight WGSL statements."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gpufma.backends.wgpu.codegen.operations import constant, expression
from gpufma.backends.wgpu.codegen.plans import Plans, variant_of
from gpufma.ir.program import Program


class Body(NamedTuple):
    lines: list[str]
    results: list[list[str]]  # for each output, a name for each lane


def inline(program: Program, plans: Plans, lanes: int, load: Callable[[int, int], str]) -> Body:
    """`load(input, lane)` is an input's value. Lanes are interleaved, to overlap in time."""
    nodes = program.nodes
    variants = [variant_of(node, plans) for node in nodes]
    enters_hardware = {
        arg
        for node, variant in zip(nodes, variants)
        if variant in ("native", "widened")
        for arg in node.args
        if variants[arg] == "emulated"
    }
    lines: list[str] = []
    depth = 0

    def emit(line: str) -> None:
        lines.append("    " * depth + line)

    def lanes_of(k: int) -> range:
        return range(1 if nodes[k].op in ("constant", "loop") else lanes)

    def name(k: int, lane: int, stem: str = "v") -> str:
        return f"{stem}{k}_{lane}" if len(lanes_of(k)) > 1 else f"{stem}{k}"

    def admit(k: int) -> None:
        for lane in lanes_of(k) if k in enters_hardware else ():
            emit(f"let {name(k, lane, 'h')} = {nodes[k].type.suffix}_admit({name(k, lane)});")

    def value(k: int, lane: int) -> str:
        node = nodes[k]
        if node.op == "input":
            return load(node.attr, lane)
        if node.op == "constant":
            return constant(node.attr, node.type)
        hardware = variants[k] != "emulated"
        args = [name(a, lane, "h" if hardware and a in enters_hardware else "v") for a in node.args]
        text = expression(program, node, args, variants[k])
        return (
            f"{node.type.suffix}_canonical({text})"
            if hardware and k in program.nan_visible
            else text
        )

    for k, node in enumerate(nodes):
        if node.op == "loop":
            begin, end = (name(bound, 0) for bound in node.args)
            emit(f"for (var v{k} = {begin}; v{k} < {end}; v{k}++) {{")
            depth += 1
            for carry, _ in nodes[program.loops[k]].updates:
                admit(carry)
        elif node.op == "end":
            updates = [(c, u, lane) for c, u in node.updates for lane in range(lanes)]
            for carry, update, lane in updates:
                emit(f"let {name(carry, lane, 'next')} = {name(update, lane)};")
            for carry, _, lane in updates:
                emit(f"{name(carry, lane)} = {name(carry, lane, 'next')};")
            depth -= 1
            emit("}")
        elif node.op != "table":
            for lane in lanes_of(k):
                emit(
                    f"{'var' if node.op == 'carry' else 'let'} {name(k, lane)} = {value(k, lane)};"
                )
            if node.op != "carry":
                admit(k)
    return Body(lines, [[name(k, lane) for lane in range(lanes)] for k in program.outputs])
