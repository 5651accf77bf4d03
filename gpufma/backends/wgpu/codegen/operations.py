"""The WGSL for one operation."""

from __future__ import annotations

from collections.abc import Sequence

from gpufma.backends.wgpu.codegen.plans import FUSABLE
from gpufma.backends.wgpu.codegen.templates import bits_type, literal
from gpufma.core.types import INDEX, MASK, Format, Rounding, Type
from gpufma.ir.program import ROUNDED, Node, Program

_PLAIN = {
    "where": "select({2}, {1}, {0})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} != {1}",
    "not": "!{0}",
    "carry": "{0}",
    "result": "{0}",
}


def value_type(element: Type) -> str:
    return "bool" if element is MASK else bits_type(element)


def constant(bits: int, element: Type) -> str:
    return str(bool(bits)).lower() if element is MASK else literal(bits, element)


def fma_operands(node: Node) -> tuple[tuple[str, int], ...]:
    """An operation as an fma: each operand is ("argument", position) or ("constant", bits)."""
    fmt = node.type
    assert isinstance(fmt, Format)
    a, b, c = (("argument", position) for position in range(3))
    # The zero that leaves both zeros as they are.
    zero = 0 if node.attr == Rounding.DOWN else fmt.sign
    return {
        "fma": (a, b, c),
        "add": (a, ("constant", fmt.one), b),
        "subtract": (b, ("constant", fmt.one | fmt.sign), a),
        "multiply": (a, b, ("constant", zero)),
    }[node.op]


def expression(
    program: Program, node: Node, args: Sequence[str], variant: str = "emulated", mode: str = ""
) -> str:
    """`mode` replaces the node's own rounding."""
    if node.op in _PLAIN:
        return _PLAIN[node.op].format(*args)
    source = program.nodes[node.args[-1]].type
    if node.op == "lookup":
        return f"read_in{node.args[0]}({args[1]} + {literal(node.attr, INDEX)})"
    if node.op not in ROUNDED:
        return f"{source.suffix}_{node.op}({', '.join(args)})"
    t = node.type.suffix
    if variant in ("native", "scaled"):
        return f"{t}_{variant}_{node.op}({', '.join(args)})"
    name = f"from_{source.suffix}" if node.op == "convert" else f"{variant}_{node.op}"
    if node.op == "multiply" or (node.op in FUSABLE and variant == "widened"):
        hide = f"{t}_opaque({{}})" if variant == "widened" else "{}"
        name = f"{variant}_fma"
        args = [
            args[value] if kind == "argument" else hide.format(literal(value, node.type))
            for kind, value in fma_operands(node)
        ]
    return f"{t}_{name}({', '.join(args)}, {mode or Rounding(node.attr).name})"
