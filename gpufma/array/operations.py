"""The elementwise operations. Each is a kernel of its own, and works inside larger ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from gpufma.array import casting
from gpufma.array.call import DeviceSpec, check_out_shape, lazily, targets_of
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import is_lazy, unrounded
from gpufma.core.types import Rounding, parse_rounding, type_of
from gpufma.ir.structure import Operators, PairType, leaves, pair_type, rebuild
from gpufma.ir.tracing import active, current, is_weak


def _fma_relu(operands: Sequence[Any], rounding: Rounding) -> Any:
    trace = active()
    result = trace.apply("fma", operands, rounding)
    return trace.apply("where", [result <= 0, 0, result])


@cache
def primitive(op: str, rounding: Rounding = Rounding.NEAREST_EVEN, target: Any = None) -> BuiltIn:
    if op == "fma_relu":
        return BuiltIn(lambda *operands: _fma_relu(operands, rounding))
    return BuiltIn(lambda *operands: active().apply(op, operands, rounding, target))


def operate(op: str, operands: Sequence[Any], out: Any = None) -> Any:
    """What an operator or a NumPy ufunc does."""
    if op in ("matmul", "vecdot"):
        from gpufma.array import reductions

        if out is not None:
            raise TypeError(f"gpufma's {op} takes no out=")
        return getattr(reductions, op)(*operands)
    return primitive(op)(*operands, out=out)


def fma(
    a: Any,
    b: Any,
    c: Any,
    /,
    *,
    out: Any = None,
    rounding: str = "nearest_even",
    device: DeviceSpec = None,
) -> Any:
    """`a * b + c`, exactly, then rounded once.

    `rounding` is "nearest_even", "toward_zero", "up" or "down". Operands broadcast and promote as
    in NumPy. The result is an Array if one of them is, and NumPy's otherwise.
    """
    return primitive("fma", parse_rounding(rounding))(a, b, c, out=out, device=device)


def fma_relu(
    a: Any,
    b: Any,
    c: Any,
    /,
    *,
    out: Any = None,
    rounding: str = "nearest_even",
    device: DeviceSpec = None,
) -> Any:
    """`fma(a, b, c)`, with +0 in place of a negative result or -0. NaN stays NaN."""
    return primitive("fma_relu", parse_rounding(rounding))(a, b, c, out=out, device=device)


def sqrt(
    x: Any, /, *, out: Any = None, rounding: str = "nearest_even", device: DeviceSpec = None
) -> Any:
    """The square root, rounded once."""
    return primitive("sqrt", parse_rounding(rounding))(x, out=out, device=device)


def astype(
    x: Any,
    dtype: Any,
    /,
    *,
    out: Any = None,
    rounding: str = "nearest_even",
    device: DeviceSpec = None,
) -> Any:
    """`x` rounded once to `dtype`. It may also hold integers, Fractions and Decimals."""
    if current.trace is None and not (isinstance(x, Operators) or is_weak(x)):
        x = x if is_lazy(x) else unrounded(x)
        if x.dtype.kind in "iuO":
            return _from_exact(x, dtype, out, rounding, device)
    target: Any = pair_type(dtype, x) or type_of(dtype).dtype
    return primitive("convert", parse_rounding(rounding), target)(x, out=out, device=device)


def _from_exact(x: Any, dtype: Any, out: Any, rounding: str, device: DeviceSpec) -> Any:
    target = pair_type(dtype) or type_of(dtype)
    types = (
        target.pair._from_words(target.word, target.word)
        if isinstance(target, PairType)
        else target
    )
    if is_lazy(x):
        return lazily().by_blocks(
            partial(_from_exact, dtype=dtype, out=None, rounding=rounding, device=device),
            x,
            types,
            out,
        )
    if out is None:
        results = [np.empty_like(x, element.dtype) for element in leaves(types)]
    else:
        results = targets_of(out, types)
        check_out_shape(results, x.shape)
        x = (
            x.copy()
            if any(np.may_share_memory(x, y) for y in results if isinstance(y, np.ndarray))
            else x
        )
    x = np.broadcast_to(x, results[0].shape)
    rounded_sum = partial(add, rounding=rounding, device="host")
    for key in casting.boxes(x.shape):
        floats = casting.as_floats(x[key], target, parse_rounding(rounding), rounded_sum)
        part = rebuild(types, (result[key] for result in results))
        astype(floats, part.dtype, out=part, rounding=rounding, device=device)
    return rebuild(types, (result[()] if out is None else result for result in results))


def where(mask: Any, x: Any, y: Any, /, *, out: Any = None, device: DeviceSpec = None) -> Any:
    """The bits of `x` where `mask` is true, and of `y` elsewhere."""
    return primitive("where")(mask, x, y, out=out, device=device)


def _named(function: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _rounded(op: str, symbol: str) -> Callable[..., Any]:
    def function(
        a: Any,
        b: Any,
        /,
        *,
        out: Any = None,
        rounding: str = "nearest_even",
        device: DeviceSpec = None,
    ) -> Any:
        return primitive(op, parse_rounding(rounding))(a, b, out=out, device=device)

    return _named(function, op, f"`a {symbol} b`, rounded once.")


def _unary(op: str, doc: str) -> Callable[..., Any]:
    def function(x: Any, /, *, out: Any = None, device: DeviceSpec = None) -> Any:
        return primitive(op)(x, out=out, device=device)

    return _named(function, op, doc)


def _binary(op: str, doc: str) -> Callable[..., Any]:
    def function(a: Any, b: Any, /, *, out: Any = None, device: DeviceSpec = None) -> Any:
        return primitive(op)(a, b, out=out, device=device)

    return _named(function, op, doc)


add = _rounded("add", "+")
subtract = _rounded("subtract", "-")
multiply = _rounded("multiply", "*")
divide = _rounded("divide", "/")

abs = _unary("abs", "`x` with its sign bit cleared.")
negative = _unary("negative", "`x` with its sign bit flipped.")
floor = _unary("floor", "The greatest integer that is not above `x`.")
rint = _unary("rint", "The integer nearest to `x`, ties to even.")
isnan = _unary("isnan", "A mask of the NaNs.")
isfinite = _unary("isfinite", "A mask of what is neither infinite nor NaN.")

copysign = _binary("copysign", "`a` with the sign bit of `b`.")
fmin = _binary("fmin", "The lesser one. A NaN is ignored, and -0 is below +0.")
fmax = _binary("fmax", "The greater one. A NaN is ignored, and -0 is below +0.")
less = _binary("less", "The mask `a < b`.")
less_equal = _binary("less_equal", "The mask `a <= b`.")
greater = _binary("greater", "The mask `a > b`.")
greater_equal = _binary("greater_equal", "The mask `a >= b`.")
equal = _binary("equal", "The mask `a == b`.")
not_equal = _binary("not_equal", "The mask `a != b`, which is true for NaN.")
