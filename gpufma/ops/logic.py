"""The operations on masks and on the bits of integers, which have operators but no functions."""

from __future__ import annotations

import operator
from collections.abc import Callable

from gpufma.ops import integers, rules
from gpufma.ops.record import Operation, Symbol, zero


def _bitwise(
    name: str,
    function: Callable[..., int],
    integer_definition: Callable[..., Symbol],
    *numpy: str,
) -> Operation:
    return Operation(
        name,
        ("a",) if name == "not" else ("a", "b"),
        f"The {name} of masks, or of each bit.",
        rule=rules.logic,
        oracle=lambda mpfr, *masks: function(*masks) & 1,
        derivative=zero,
        integer_definition=integer_definition,
        numpy=numpy,
        public=False,
        on_integers=function,
    )


AND = _bitwise("and", operator.and_, integers.AND.applied, "bitwise_and", "logical_and")
OR = _bitwise("or", operator.or_, integers.OR.applied, "bitwise_or", "logical_or")
XOR = _bitwise("xor", operator.xor, integers.XOR.applied, "bitwise_xor", "logical_xor")
NOT = _bitwise("not", operator.invert, lambda t, x: -x - 1, "invert", "logical_not")
