"""Each primitive's WGSL, and roughly how many instructions that takes."""

from __future__ import annotations

from typing import NamedTuple

from gpufma.ops import arithmetic, comparisons, integers, logic, selection, signs, to_integer
from gpufma.ops.record import Operation


class Primitive(NamedTuple):
    """In `text`, `{0}` and so on are the operands and `{args}` is all of them, `{mode}` is the
    rounding, and `{t}` and `{source}` are the suffixes of the result's and the last operand's type.
    `{into}` and `{out_of}` are those of the unsigned integers of their widths. `{neutral_zero}` is
    the addend that changes no product.
    """

    text: str
    instructions: tuple[int, int] = (1, 2)  # for types of one word, and of two


PRIMITIVES: dict[Operation, Primitive] = {
    arithmetic.FMA: Primitive("{t}_emulated_fma({args}, {mode})", (130, 380)),
    arithmetic.ADD: Primitive("{t}_emulated_add({args}, {mode})", (80, 160)),
    arithmetic.SUBTRACT: Primitive("{t}_emulated_subtract({args}, {mode})", (80, 160)),
    arithmetic.MULTIPLY: Primitive("{t}_emulated_fma({args}, {neutral_zero}, {mode})", (130, 380)),
    arithmetic.DIVIDE: Primitive("{t}_emulated_divide({args}, {mode})", (150, 450)),
    arithmetic.SQRT: Primitive("{t}_emulated_sqrt({args}, {mode})", (170, 420)),
    arithmetic.CONVERT: Primitive("{t}_from_{source}({args}, {mode})", (60, 110)),
    comparisons.LESS: Primitive("{source}_less({args})", (14, 26)),
    comparisons.LESS_EQUAL: Primitive("{source}_less_equal({args})", (14, 26)),
    comparisons.EQUAL: Primitive("{source}_equal({args})", (14, 26)),
    comparisons.ISNAN: Primitive("{source}_isnan({args})"),
    comparisons.ISFINITE: Primitive("{source}_isfinite({args})"),
    integers.ADD: Primitive("{into}_add({args})", (1, 4)),
    integers.SUBTRACT: Primitive("{into}_subtract({args})", (1, 4)),
    integers.MULTIPLY: Primitive("{into}_multiply({args})", (1, 22)),
    integers.QUOTIENT: Primitive("{into}_quotient({args})", (25, 220)),
    integers.AND: Primitive("{0} & {1}"),
    integers.OR: Primitive("{0} | {1}"),
    integers.XOR: Primitive("{0} ^ {1}"),
    integers.LEFT_SHIFT: Primitive("{into}_left_shift({args})", (4, 16)),
    integers.RIGHT_SHIFT: Primitive("{t}_right_shift({args})", (5, 20)),
    integers.LESS: Primitive("{source}_less({args})", (1, 5)),
    integers.EQUAL: Primitive("{out_of}_is_zero({0} ^ {1})", (2, 4)),
    integers.VIEW: Primitive("{into}_of_{out_of}({args})"),
    logic.AND: Primitive("{0} & {1}"),
    logic.OR: Primitive("{0} | {1}"),
    logic.XOR: Primitive("{0} != {1}"),
    logic.NOT: Primitive("!{0}"),
    selection.WHERE: Primitive("select({2}, {1}, {0})"),
    selection.FMIN: Primitive("{t}_fmin({args})", (22, 45)),
    selection.FMAX: Primitive("{t}_fmax({args})", (22, 45)),
    signs.NEGATIVE: Primitive("{t}_negative({args})"),
    signs.ABS: Primitive("{t}_abs({args})"),
    signs.COPYSIGN: Primitive("{t}_copysign({args})"),
    to_integer.CEIL: Primitive("{t}_ceil({args})", (22, 45)),
    to_integer.TRUNC: Primitive("{t}_trunc({args})", (22, 45)),
    to_integer.FLOOR: Primitive("{t}_floor({args})", (22, 45)),
    to_integer.RINT: Primitive("{t}_rint({args})", (22, 45)),
}
