"""The checks of `gpufma verify`: every operation, in every variant and rounding mode."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpufma.algorithms import statistics
from gpufma.array import operations, positions, reductions
from gpufma.array.casting import astype
from gpufma.array.elementwise import kernel_of
from gpufma.array.hints import NDArray
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import from_host
from gpufma.backends.reference.backend import REFERENCE
from gpufma.backends.wgpu.codegen.plans import fusable_formats
from gpufma.core.binary import Bits
from gpufma.core.rounding import ROUNDINGS, RoundingName
from gpufma.core.types import FORMATS, INTEGERS, Format, Type, unsigned
from gpufma.diagnostics import workloads
from gpufma.diagnostics.tally import Tally
from gpufma.ir.tracing import program_of
from gpufma.ir.trees import leaves
from gpufma.ir.values import active
from gpufma.ops import OPERATIONS
from gpufma.ops.arithmetic import ADD, CONVERT, FMA
from gpufma.ops.integers import VIEW
from gpufma.ops.record import Operation
from gpufma.ops.selection import CLIP
from gpufma.placement.device import Device, on_host, wgpu_backend
from gpufma.placement.selection import get_device

_BATCH = 1 << 18
_PACKET_BYTES = 16
_REFERENCE = on_host(REFERENCE)


class Check(NamedTuple):
    name: str
    function: Callable[..., object]  # of the operands, and `device=`
    like: Operation  # whose hard operands it takes
    device: Device
    elementwise: bool = True


def _variants(device: Device, fmt: Type) -> list[Device]:
    """The one that was asked for, or else each that passes its canaries."""
    backend = wgpu_backend(device)
    if backend is None or device.variant != "auto" or not isinstance(fmt, Format):
        return [device]
    return [get_device(device, variant=name) for name in backend.passing_variants(fmt)]


def _converted(x: NDArray, dtype: str, rounding: RoundingName, device: Device) -> object:
    return astype(x, dtype, rounding=rounding, device=device)


_viewed = BuiltIn(lambda x: active().view(x, unsigned(x.type)))


def _functions(op: Operation, element: Type) -> Iterator[tuple[str, Callable[..., object]]]:
    """The ways to call an operation, with their names in the report."""
    is_rounded = op.rounded and (isinstance(element, Format) or op is CONVERT)
    functions: dict[str, Callable[..., object]]
    if op is CONVERT:
        for name in INTEGERS:
            yield f"astype {name}", partial(_converted, dtype=name, rounding="toward_zero")
        functions = {f"astype {name}": partial(_converted, dtype=name) for name in FORMATS}
    elif op is VIEW:
        functions = {op.name: _viewed}
    else:
        functions = {op.name: getattr(operations, op.name) if op.public else kernel_of(op)}
    for name, function in functions.items():
        if is_rounded:
            yield from ((f"{name} {mode}", partial(function, rounding=mode)) for mode in ROUNDINGS)
        else:
            yield name, function


def _of_operations(device: Device, element: Type) -> Iterator[Check]:
    variants = _variants(device, element)
    for op in (op for op in OPERATIONS.values() if op.takes(element)):
        has_variants = fusable_formats(program_of(op, op.operand_types(element)))
        for name, function in _functions(op, element):
            for place in variants if has_variants else [device]:
                yield Check(name, function, op, place)


def checks(device: Device, fmt: Type) -> Iterator[Check]:
    yield from _of_operations(device, fmt)
    each, whole = partial(Check, device=device), partial(Check, device=device, elementwise=False)
    for name in ("sum", "max", "min", "any", "all", "count_nonzero"):
        yield each(name, partial(workloads.by_rows, getattr(reductions, name)), CLIP)
    for name in ("argmax", "argmin"):
        yield each(name, partial(workloads.by_rows, getattr(positions, name)), CLIP)
    for name in ("mean", "var", "std", "norm"):
        yield whole(name, partial(workloads.statistic, getattr(statistics, name)), ADD)
    yield whole("cumsum", workloads.prefixes, CONVERT)
    yield whole("segments", workloads.in_segments, CONVERT)
    yield whole("bincount", workloads.in_bins, CONVERT)
    yield whole("take", workloads.gathered, CONVERT)
    yield whole("until", workloads.early_exit, ADD)
    yield whole("fused", workloads.fused, ADD)
    if not isinstance(fmt, Format):
        return
    yield each("polyval", workloads.polynomial, CONVERT)
    yield each("vecdot", workloads.fma_as_dot, FMA)
    yield each("sum below a power of two", workloads.below_powers_of_two, ADD)
    yield whole("long sum", workloads.long_sum, CONVERT)
    yield whole("matmul", workloads.matrix_product, ADD)
    yield whole("indexing", workloads.transposed, CONVERT)
    yield whole("long kernel", workloads.long_kernel, ADD)
    yield whole("long loop", workloads.long_loop, ADD)


def _compare(tally: Tally, check: Check, fmt: Type, rows: Sequence[Bits]) -> None:
    operands = [row.view(t.dtype) for row, t in zip(rows, check.like.operand_types(fmt))]
    variant = check.device.variant
    expected = check.function(*operands, device=_REFERENCE)
    # A guard speaks for a whole packet, so there each case fills one, and the lanes take turns.
    guarded = check.elementwise and variant in ("native", "widened")
    copies = _PACKET_BYTES // fmt.itemsize if guarded else 1
    actual = check.function(*(np.repeat(x, copies) for x in operands), device=check.device)
    name = f"{fmt} {check.name}" + f", {variant}" * (variant != "auto")
    for got, wanted in zip(leaves(actual), leaves(expected)):
        places = np.arange(len(wanted))
        lanes = got[places * copies + places % copies]
        tally.compare(name, rows, from_host(lanes)[0], from_host(wanted)[0])


def run(tally: Tally, fmt: Type, chosen: Sequence[Check], count: int, seed: int) -> Iterator[int]:
    """Runs each check on `count` cases. After each step, it yields how many cases that took."""
    for batch, start in enumerate(range(0, count, _BATCH)):
        size = min(_BATCH, count - start)
        known: dict[object, list[Bits]] = {}  # making cases takes longer than most checks
        for check in chosen:
            key = (check.like.cases, *check.like.operand_types(fmt))
            if key not in known:
                known[key] = check.like.hard_operands(fmt, size, seed + (batch << 32))
            _compare(tally, check, fmt, known[key])
            yield size
