"""The operations on masks, which have operators but no functions."""

from __future__ import annotations

import operator
from collections.abc import Callable

from gpufma.ops import rules
from gpufma.ops.record import Operation, zero


def _on_masks(name: str, function: Callable[..., bool], *numpy: str) -> Operation:
    return Operation(
        name,
        ("a",) if name == "not" else ("a", "b"),
        f"The logical {name}.",
        rule=rules.logic,
        oracle=lambda mpfr, *masks: function(*masks),
        derivative=zero,
        numpy=numpy,
        public=False,
    )


AND = _on_masks("and", operator.and_, "logical_and", "bitwise_and")
OR = _on_masks("or", operator.or_, "logical_or", "bitwise_or")
XOR = _on_masks("xor", operator.xor, "logical_xor", "bitwise_xor")
NOT = _on_masks("not", operator.not_, "logical_not", "invert")
