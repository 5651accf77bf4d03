"""Makes the public function of an operation from its record. Each is a kernel of its own."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import integers_kept
from gpufma.core.rounding import Rounding, parse_rounding
from gpufma.ir.values import active
from gpufma.ops import PUBLIC
from gpufma.ops.binades import LDEXP
from gpufma.ops.record import Operation
from gpufma.ops.selection import CLIP, MAXIMUM, MINIMUM
from gpufma.ops.signs import POSITIVE
from gpufma.placement.selection import DeviceSpec


@cache
def kernel_of(op: Operation, rounding: Rounding = Rounding.NEAREST_EVEN) -> BuiltIn:
    return BuiltIn(lambda *operands: active().apply(op, operands, rounding))


def _clip(
    x: object,
    /,
    min: object = None,
    max: object = None,
    *,
    out: object = None,
    device: DeviceSpec = None,
) -> object:
    op = (POSITIVE, MAXIMUM, MINIMUM, CLIP)[(min is not None) + 2 * (max is not None)]
    return kernel_of(op)._call(
        [x, *(end for end in (min, max) if end is not None)], {}, out, device
    )


def public(name: str) -> Any:
    """The caller declares which of the overloads in `hints` the function has."""
    op = PUBLIC[name]
    count, nearest = len(op.parameters), kernel_of(op)

    def rounded(
        *operands: object,
        out: object = None,
        rounding: str = "nearest_even",
        device: DeviceSpec = None,
    ) -> object:
        if len(operands) != count:
            raise miscounted(operands)
        if op is LDEXP and not isinstance(operands[1], int):
            operands = operands[0], integers_kept(operands[1])
        kernel = nearest if rounding == "nearest_even" else kernel_of(op, parse_rounding(rounding))
        return kernel._call(operands, {}, out, device)

    def exact(*operands: object, out: object = None, device: DeviceSpec = None) -> object:
        if len(operands) != count:
            raise miscounted(operands)
        return nearest._call(operands, {}, out, device)

    def miscounted(operands: tuple[object, ...]) -> TypeError:
        return TypeError(f"{name}() takes {count} positional arguments, not {len(operands)}")

    function: Callable[..., object] = rounded if op.rounded else exact
    _, *options = inspect.signature(function).parameters.values()
    function = _clip if op is CLIP else function
    operands = [
        inspect.Parameter(p, inspect.Parameter.POSITIONAL_ONLY, annotation="Operand")
        for p in op.parameters
    ]
    vars(function)["__signature__"] = inspect.Signature([*operands, *options])
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "gpufma", op.doc
    return function
