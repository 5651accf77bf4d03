"""Python's ints while tracing: arguments, a loop's `i`, and what is computed from those alone.

One that varies on the device is held twice: in float64, for when it meets floats, and in int64, for
when it meets integers or is an index. Whichever is not used is dropped. After an operation that
only integers have, such as `//`, only the int64 is left.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpufma.core.scalars import Number
from gpufma.core.types import FLOAT64, INT64, MASK, Format, IntegerType, find_type
from gpufma.ir.values import Value, is_integer, is_weak
from gpufma.ops.arithmetic import ADD, MULTIPLY, SUBTRACT
from gpufma.ops.record import Operation
from gpufma.ops.selection import WHERE
from gpufma.ops.signs import NEGATIVE

if TYPE_CHECKING:
    from gpufma.ir.tracing import Trace


def declared_type(value: object) -> IntegerType | None:
    """That of one of NumPy's integer scalars. It is a Python int wherever it meets no integers."""
    if isinstance(value, Value):
        return value.declared
    found = find_type(value.dtype) if isinstance(value, np.integer) else None
    return found if isinstance(found, IntegerType) else None


def is_float(value: object) -> bool:
    if isinstance(value, Value) and not value.weak:
        return isinstance(value.type, Format)
    return isinstance(value, np.floating) or (is_weak(value) and not is_integer(value))


def is_int64(value: object) -> bool:
    """Whether it has no float64."""
    return isinstance(value, Value) and value.type is INT64


def as_int64(trace: Trace, value: Value | Number) -> Value:
    if isinstance(value, Value):
        return trace.typed(value, INT64)
    return trace.constant(int(value) % (1 << 64), INT64)


def joined(real: Value, whole: Value) -> Value:
    return Value(real.builder, real.number, weak=True, integer=True, whole=whole.number)


def compute(trace: Trace, op: Operation, operands: Sequence[object]) -> Value:
    """As Python computes it, so no zero has a sign."""
    values = list(map(trace.operand, operands))
    mask = [trace.typed(values.pop(0), MASK)] if op is WHERE else []
    if not mask and all(map(trace.prelude.holds, values)):
        return trace.prelude.of_integers(op, values)
    takes_floats = op.rule([None] * len(operands)).result is FLOAT64
    if not takes_floats or any(map(is_int64, values)):
        whole = trace(op, *mask, *(trace.typed(value, INT64) for value in values))
        return Value(trace.builder, whole.number, weak=True, integer=True)
    reals = [trace.typed(value, FLOAT64) for value in values]
    real = trace(SUBTRACT, 0, *reals) if op is NEGATIVE else trace(op, *mask, *reals)
    whole = trace(op, *mask, *(as_int64(trace, value) for value in values))
    return joined(trace(ADD, real, 0) if op is MULTIPLY else real, whole)
