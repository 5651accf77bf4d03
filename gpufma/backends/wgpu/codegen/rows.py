"""How the shaders of reductions find the elements of their rows, and apply a program to them."""

from __future__ import annotations

from collections.abc import Sequence

from gpufma.backends.wgpu.codegen import costs
from gpufma.backends.wgpu.codegen.inline import Body, inline
from gpufma.backends.wgpu.codegen.layout import Access
from gpufma.backends.wgpu.codegen.packets import Operand
from gpufma.core.blocks import Shape
from gpufma.core.types import Type
from gpufma.ir.program import Program


def geometry(rows: Shape, places: Sequence[tuple[int, Shape]]) -> dict[str, int]:
    """The uniforms that follow a shader's record, by name.

    Each operand has a place: its offset, and its strides, of which the last runs along a row.
    """
    fields = {f"length{axis}": length for axis, length in enumerate(rows)}
    for k, (offset, (*strides, step)) in enumerate(places):
        fields[f"x{k}_offset"] = offset
        for axis, stride in enumerate(strides):
            fields[f"x{k}_stride{axis}"] = stride & 0xFFFFFFFF
        fields[f"x{k}_step"] = step & 0xFFFFFFFF
    return fields


def geometry_names(operands: int, rank: int) -> tuple[str, ...]:
    return tuple(geometry((0,) * rank, [(0, (0,) * (rank + 1))] * operands))


def operand(k: int, element: Type, lanes: int, packed: bool, int64: bool) -> Operand:
    """The operand that `geometry` describes in place `k`."""
    access = Access.DENSE if packed else Access.STRIDED
    return Operand(f"x{k}", element, access, lanes, f"x{k}", int64=int64)


def applied(program: Program, values: Sequence[str]) -> Body:
    """The program on one element. Its arithmetic is emulated, so it needs no guard."""
    return inline(program, {}, 1, lambda k, _: values[k])


def instructions(program: Program) -> int:
    """Roughly what `applied` takes."""
    return sum(costs.inlined(program, {}, statement) for statement in program.body)
