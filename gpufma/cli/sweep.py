"""The checks of `gpufma verify`: every operation, in every variant and rounding mode."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gpufma
from gpufma.codegen.plans import variants_of
from gpufma.device import Device
from gpufma.formats import FORMATS, ROUNDINGS, Format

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


def _variants(device: Any, fmt: Format) -> list[Device]:
    """The one that was asked for, or else each that passes its canaries."""
    if device.kind == "host" or device.variant != "auto":
        return [device]
    from gpufma.probing.compiler import verdict

    with device.context as context:
        passing = [name for name in variants_of(fmt) if verdict(context, fmt, name).plan]
    return [gpufma.get_device(device, variant=name) for name in passing]


def _where(a: Any, b: Any, c: Any) -> Any:
    return gpufma.where(a < b, b, c)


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
