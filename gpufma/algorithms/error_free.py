"""Error-free transforms: a rounded result, and what the rounding lost. All round to nearest."""

from __future__ import annotations

from typing import Any

from gpufma.array.kernel import BuiltIn
from gpufma.array.operations import fma, where
from gpufma.core.types import promote, require_format
from gpufma.ir.tracing import Value, active, is_weak


def alike(a: Any, b: Any) -> list[Any]:
    """Both in their common format, so that a scalar is rounded once for all of its uses."""
    trace = active()
    values = [trace.operand(x) for x in (a, b)]
    if all(map(is_weak, values)):
        return values
    fmt = promote(require_format(x.type) for x in values if not is_weak(x))
    return [Value(trace.builder, trace.node(x, fmt)) for x in values]


@BuiltIn
def two_prod(a: Any, b: Any, /) -> tuple[Any, Any]:
    """`(p, e)` with `p = a * b` rounded, and `p + e == a * b` exactly.

    Exact if `p` is finite and the last places of `a` and `b` multiply to no less than the smallest
    subnormal. That holds if `a * b` is 0, or `|a * b| >= 2**(emin + precision)`.
    """
    product = active().apply("multiply", [a, b])
    return product, fma(a, b, -product)


@BuiltIn
def fast_two_sum(a: Any, b: Any, /) -> tuple[Any, Any]:
    """As `two_sum`, in three operations.

    Exact if the sum is finite, and `a` is 0 or its exponent is at least that of `b`, as it is
    when `|a| >= |b|`.
    """
    total = active().apply("add", [a, b])
    return total, b - (total - a)


@BuiltIn
def two_sum(a: Any, b: Any, /) -> tuple[Any, Any]:
    """`(s, e)` with `s = a + b` rounded, and `s + e == a + b` exactly whenever `s` is finite."""
    # Knuth's six operations need no comparison, but overflow next to the largest value.
    a, b = alike(a, b)
    swap = active().apply("less", [abs(a), abs(b)])
    return fast_two_sum(where(swap, b, a), where(swap, a, b))
