"""The checks of `gpufma verify`: every operation, in every variant and rounding mode."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpufma
from gpufma.core import cases
from gpufma.core.types import FORMATS, ROUNDINGS, Format, format_of
from gpufma.placement.device import Device

_ARITY = {
    **dict.fromkeys(("fma", "fma_relu"), 3),
    **dict.fromkeys(("sqrt", "abs", "negative", "floor", "rint", "isnan", "isfinite"), 1),
}
_IN_HARDWARE = ("fma", "fma_relu", "add", "subtract", "multiply")
_EXACT = (
    "abs", "negative", "floor", "rint", "isnan", "isfinite", "copysign", "fmin", "fmax", "less",
    "less_equal", "greater", "greater_equal", "equal", "not_equal",
)  # fmt: skip


class Check(NamedTuple):
    name: str
    function: Callable[..., Any]  # of the first `arity` rows of the cases, and `device=`
    arity: int
    device: Device
    elementwise: bool = True


def _variants(device: Any, fmt: Format) -> list[Device]:
    """The one that was asked for, or else each that passes its canaries."""
    if device.kind == "host" or device.variant != "auto":
        return [device]
    return [gpufma.get_device(device, variant=name) for name in device.passing_variants(fmt)]


def _where(a: Any, b: Any, c: Any) -> Any:
    return gpufma.where(a < b, b, c)


def _by_rows(name: str, *operands: Any, device: Device) -> Any:
    return getattr(gpufma, name)(np.stack(operands, axis=1), axis=1, device=device)


def _fma_as_dot(a: Any, b: Any, c: Any, device: Device) -> Any:
    return gpufma.vecdot(a[:, np.newaxis], b[:, np.newaxis], add=c, device=device)


def _long_sum(a: Any, device: Device) -> Any:
    """Of the finite cases, with the larger half cancelled again."""
    terms = a[gpufma.isfinite(a, device="host")]
    terms = terms[np.argsort(np.abs(terms).view(f"u{a.itemsize}"))]
    return gpufma.sum(np.hstack([terms, -terms[len(terms) // 2 :]]), keepdims=True, device=device)


def _below_powers_of_two(a: Any, b: Any, device: Device) -> Any:
    fmt = format_of(a.dtype)
    terms = cases.below_powers_of_two(fmt, a.view(fmt.bits), b.view(fmt.bits))
    return gpufma.sum(terms.view(a.dtype), axis=0, device=device)


def _square(a: Any) -> Any:
    side = min(math.isqrt(len(a)), 32)
    return a[: side * side].reshape(side, side)


def _transposed(a: Any, device: Device) -> Any:
    """Through the copy shader, and an operand that is broadcast."""
    square = gpufma.asarray(_square(a), device=device)
    return np.asarray(gpufma.copysign(square.T, square[::-1, :1])).ravel()


def _matmul(a: Any, b: Any, device: Device) -> Any:
    return gpufma.matmul(_square(a), _square(b), device=device).ravel()


def _chain(a: Any, b: Any, length: int) -> Any:
    total = a
    for k in range(length):
        total = gpufma.fma(total, -0.75, b) if k % 2 else gpufma.fmax(total, a)
    return total


_long_kernel = gpufma.kernel(partial(_chain, length=400))
_long_loop = gpufma.kernel(lambda a, b: gpufma.loop(2000, lambda i, s: _chain(s, b, 2), a))


def _on_a_few(kernel: Callable[..., Any], a: Any, b: Any, device: Device) -> Any:
    return kernel(a[:64], b[:64], device=device)


def checks(device: Device, fmt: Format) -> Iterator[Check]:
    places = _variants(device, fmt)
    for mode in ROUNDINGS:
        for op in (*_IN_HARDWARE, "divide", "sqrt"):
            for place in places if op in _IN_HARDWARE else [device]:
                yield Check(
                    f"{op} {mode}",
                    partial(getattr(gpufma, op), rounding=mode),
                    _ARITY.get(op, 2),
                    place,
                )
        for target in FORMATS:
            convert = partial(
                lambda x, dtype, **options: gpufma.astype(x, dtype, **options),
                dtype=target,
                rounding=mode,
            )
            yield Check(f"astype {target} {mode}", convert, 1, device)
    for op in ("two_prod", "two_sum", "fast_two_sum"):
        yield from (Check(op, getattr(gpufma, op), 2, place) for place in places)
    yield from (Check(op, getattr(gpufma, op), _ARITY.get(op, 2), device) for op in _EXACT)
    yield Check("where", gpufma.kernel(_where), 3, device)
    yield Check(
        "polyval",
        lambda x, device: gpufma.polyval(np.ones(4, x.dtype), x, device=device),
        1,
        device,
    )
    if device.kind != "host":  # whose reductions are the reference
        yield from (
            Check(op, partial(_by_rows, op), 3, device)
            for op in ("sum", "max", "min", "any", "all")
        )
        yield Check("vecdot", _fma_as_dot, 3, device)
        yield Check("sum below a power of two", _below_powers_of_two, 2, device)
        whole = partial(Check, device=device, elementwise=False)
        yield whole("long sum", _long_sum, 1)
        yield whole("matmul", _matmul, 2)
        yield whole("indexing", _transposed, 1)
        yield whole("long kernel", partial(_on_a_few, _long_kernel), 2)
        yield whole("long loop", partial(_on_a_few, _long_loop), 2)
