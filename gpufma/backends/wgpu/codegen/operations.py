"""The WGSL for one statement, in a given variant."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpufma.backends.wgpu.codegen.primitives import PRIMITIVES
from gpufma.backends.wgpu.codegen.templates import bits_type, literal
from gpufma.core.rounding import Rounding
from gpufma.core.types import INDEX, MASK, Format, Type, require_format
from gpufma.ir.program import Apply, Lookup, Program
from gpufma.ops.arithmetic import ADD, FMA, MULTIPLY, SUBTRACT
from gpufma.ops.comparisons import EQUAL
from gpufma.ops.record import Operation


def value_type(element: Type) -> str:
    return "bool" if element is MASK else bits_type(element)


def constant(bits: int, element: Type) -> str:
    return str(bool(bits)).lower() if element is MASK else literal(bits, element)


class Constant(NamedTuple):
    bits: int


def _neutral_zero(fmt: Format, rounding: Rounding) -> int:
    """The addend that leaves both zeros as they are."""
    return 0 if rounding == Rounding.DOWN else fmt.sign


def fma_operands(statement: Apply, fmt: Format) -> tuple[int | Constant, ...]:
    """A fusable operation as an fma: each operand is a position among its own, or a constant."""
    operands: dict[Operation, tuple[int | Constant, ...]] = {
        FMA: (0, 1, 2),
        ADD: (0, Constant(fmt.one), 1),
        SUBTRACT: (1, Constant(fmt.one | fmt.sign), 0),
        MULTIPLY: (0, 1, Constant(_neutral_zero(fmt, statement.rounding))),
    }
    return operands[statement.op]


def expression(
    program: Program,
    statement: Apply | Lookup,
    args: Sequence[str],
    variant: str = "emulated",
    mode: str = "",
) -> str:
    """`mode` is WGSL that replaces the statement's own rounding."""
    if isinstance(statement, Lookup):
        position = args[1] + ".x" * (program.types[statement.position].words == 2)
        entry = f"read_in{statement.table}({position} + {literal(statement.offset, INDEX)})"
        return f"{entry} != 0u" if program.types[statement.result] is MASK else entry
    element, source = program.types[statement.result], program.types[statement.args[-1]]
    t, mode = element.suffix, mode or statement.rounding.name
    if variant in ("native", "scaled"):
        return f"{t}_{variant}_{statement.op.name}({', '.join(args)})"
    if variant == "widened":
        operands = (
            f"{t}_opaque({literal(x.bits, element)})" if isinstance(x, Constant) else args[x]
            for x in fma_operands(statement, require_format(element))
        )
        return f"{t}_widened_fma({', '.join(operands)}, {mode})"
    if statement.op is EQUAL and source is MASK:
        return f"{args[0]} == {args[1]}"
    zero = _neutral_zero(element, statement.rounding) if isinstance(element, Format) else 0
    return PRIMITIVES[statement.op].text.format(
        *args,
        args=", ".join(args),
        t=t,
        source=source.suffix,
        into=f"u{8 * element.itemsize}",
        out_of=f"u{8 * source.itemsize}",
        mode=mode,
        neutral_zero=literal(zero, element),
    )
