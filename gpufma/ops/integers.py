"""The primitives on integers, which wrap as NumPy's do. The operators reach them."""

from __future__ import annotations

import operator
from collections.abc import Callable

from gpufma.ops import rules
from gpufma.ops.record import Operation, zero


def _primitive(
    name: str, doc: str, exact: Callable[[int, int], int], rule: rules.TypeRule = rules.integral
) -> Operation:
    return Operation(
        name,
        ("a", "b"),
        doc,
        rule=rule,
        oracle=lambda _, a, b: exact(a, b),
        derivative=zero,
        public=False,
    )


def _shift(name: str, exact: Callable[[int, int], int]) -> Operation:
    """A count that is negative or too long shifts every bit out."""
    return Operation(
        name,
        ("a", "b"),
        f"`a`, shifted {name.partition('_')[0]} by `b` bits.",
        rule=rules.integral,
        oracle=lambda _, a, b: exact(a, b if 0 <= b < 64 else 64),
        derivative=zero,
        numpy=(name,),
        public=False,
        on_integers=exact,
    )


ADD = _primitive("integer_add", "`a + b`.", operator.add)
SUBTRACT = _primitive("integer_subtract", "`a - b`.", operator.sub)
MULTIPLY = _primitive("integer_multiply", "`a * b`.", operator.mul)
AND = _primitive("integer_and", "`a & b`.", operator.and_)
OR = _primitive("integer_or", "`a | b`.", operator.or_)
XOR = _primitive("integer_xor", "`a ^ b`.", operator.xor)
LESS = _primitive("integer_less", "The mask `a < b`.", operator.lt, rules.integral_predicate)
EQUAL = _primitive("integer_equal", "The mask `a == b`.", operator.eq, rules.integral_predicate)
LEFT_SHIFT = _shift("left_shift", operator.lshift)
RIGHT_SHIFT = _shift("right_shift", operator.rshift)
QUOTIENT = _primitive(
    "quotient",
    "`a // max(b, 1)`, of unsigned integers.",
    lambda a, b: a // max(b, 1),
    rules.unsigned,
)
# `Tracer.view` gives it the type of its result.
VIEW = Operation(
    "view",
    ("x",),
    "The same bits in another type.",
    rule=rules.numeric,
    oracle=lambda _, x: x,
    derivative=zero,
    public=False,
    moves_bits=True,
    reads_sign_of=(0,),
)
