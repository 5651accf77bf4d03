"""`segments=`: sums of the runs between neighbouring offsets into the last axis."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpufma.array import axes, call, reducing
from gpufma.array.axes import Pairing, Places
from gpufma.array.elementwise import kernel_of
from gpufma.array.feeding import Inputs, Values
from gpufma.array.gather import as_integers, take
from gpufma.array.grouping import cumsum
from gpufma.array.handle import Handle
from gpufma.array.hints import Axes, DTypeLike
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import Shaped, is_lazy
from gpufma.array.operations import subtract, where
from gpufma.array.reducing import Launch, Prepared, Request, Word
from gpufma.backends.memory import Resident, View, arranged
from gpufma.core import blocks
from gpufma.core.rounding import Rounding
from gpufma.core.types import INT64, Format, require_integer
from gpufma.ir.jobs import Reduction, Segmented, Sum
from gpufma.ir.pairs import PairType, element_type
from gpufma.ir.signals import BAD_OFFSETS
from gpufma.ir.values import Value, active
from gpufma.ops.signs import POSITIVE
from gpufma.placement.device import HOST
from gpufma.placement.selection import DeviceSpec


@BuiltIn
def _are_ordered(first: Value, second: Value, length: Value) -> Value:
    begin, end = first.astype(INT64.dtype), second.astype(INT64.dtype)
    active().require(holds := (begin >= 0) & (begin <= end) & (end <= length), BAD_OFFSETS)
    return holds


def _culprit(offsets: Sequence[int], length: int) -> str:
    k = next(k for k, n in enumerate(offsets) if not (offsets[k - 1] if k else 0) <= n <= length)
    return (
        f"segments[{k}] is {offsets[k]}"
        + f", after {offsets[k - 1]}" * bool(k)
        + f", and that length is {length}"
    )


def checked_offsets(segments: object, length: int) -> Shaped:
    """Offsets on an adapter are checked there, and fail no later than the next read."""
    offsets = as_integers(segments, "segments")
    if is_lazy(offsets):
        raise TypeError("segments= takes no Dask array; compute it first")
    if offsets.ndim != 1 or not offsets.size:
        raise ValueError(
            "segments must be a vector of offsets, one more than there are segments, not of shape "
            f"{offsets.shape}"
        )
    device = offsets.device if isinstance(offsets, Handle) else HOST
    try:
        _are_ordered(
            offsets[: max(offsets.size - 1, 1)],
            offsets[min(offsets.size - 1, 1) :],
            length,
            device=device,
        )
    except ValueError as error:
        if device is not HOST:
            raise
        raise ValueError(f"{error}; {_culprit(np.asarray(offsets).tolist(), length)}") from None
    return offsets


def _as_matrices(views: Sequence[View]) -> list[list[View]]:
    """Their leading axes become one. Where no strides can do that, there are several lists."""
    lengths, strides = blocks.merge_axes(views[0].shape[:-1], [x.strides[:-1] for x in views])

    def merged(x: View, steps: blocks.Shape) -> View:
        shape, own = (*(lengths or (1,)), x.shape[-1]), (*(steps or (0,)), x.strides[-1])
        if isinstance(x, Resident):
            return x.view(x.offset, shape, own)
        return np.lib.stride_tricks.as_strided(x.view(f"u{x.itemsize}"), shape, own).view(x.dtype)

    whole = [x if x.ndim == 2 else merged(x, steps) for x, steps in zip(views, strides)]
    if len(lengths) < 2:
        return [whole]
    return [[arranged(x, operator.itemgetter(k)) for x in whole] for k in np.ndindex(lengths[:-1])]


def _first_segment(x: View) -> View:
    if isinstance(x, Resident):
        return x.view(x.offset, (*x.shape[:-2], x.shape[-1]), (*x.strides[:-2], x.strides[-1]))
    return x[..., 0, :]


class _SegmentLaunch(Launch):
    """The offsets are the last of the request's operands."""

    def __init__(
        self, job: Reduction, words: Sequence[Word], found: Pairing, request: Request
    ) -> None:
        super().__init__(job, words, found, request)
        assert isinstance(job, Sum)
        self._place, offsets = len(request.operands.values) - 1, request.operands.values[-1]
        self._segmented = Segmented(job.plain(), require_integer(request.operands.kinds[-1]))  # type: ignore[arg-type]
        self._read = (
            call.reader(offsets, self._device or HOST) if isinstance(offsets, Handle) else None
        )

    def _execute(self, views: Inputs, output: View, values: Values) -> None:
        offsets = self._read(values[self._place]) if self._read else values[self._place]
        varying = map(_first_segment, views[: self._job.varying])
        for *operands, result in _as_matrices([*varying, *views[self._job.varying :], output]):
            operands.append(offsets)
            self._run = self._run or call.prepare(self._device, self._segmented, operands, [result])
            self._run(operands, [result])


def prepare(
    request: Request, factors: int, dtype: DTypeLike | None, mode: Rounding
) -> tuple[Prepared, Sequence[Places]]:
    """The arguments are one or two factors, any addend, and the offsets."""
    *given, offsets = request.arguments
    if request.operands.lazy:
        raise TypeError(
            "Dask has no sums of segments; pass NumPy arrays or Arrays, or use bincount"
        )
    shapes = [argument.shape for argument in given[:factors]]
    rows = (
        axes.vecdot(shapes, -1, False)
        if factors == 2
        else axes.over_axes(shapes[0], -1, False, range(len(shapes[0])))
    )
    found = axes.in_segments(rows, offsets.shape[0] - 1)
    prepared, places = reducing.exact_sum(
        request._replace(arguments=given), found, dtype, mode, _SegmentLaunch
    )
    return prepared, [*places, ()]


def require_last_axis(name: str, shape: blocks.Shape, axis: Axes, keepdims: bool) -> None:
    if not shape or keepdims or axis not in (None, -1, len(shape) - 1):
        raise ValueError(
            f"{name} with segments= needs an array, sums along its last axis, and takes no keepdims"
        )


_LAST = BuiltIn(lambda offset: offset.astype(np.int64) - 1)
_UNLESS_FIRST = BuiltIn(lambda offset, prefix: where(offset > 0, prefix, 0))


def summed_segments(
    x: Shaped, dtype: DTypeLike | None, offsets: Shaped, mode: Rounding, device: DeviceSpec
) -> Any:
    """The offsets have been checked."""
    if is_lazy(x) or isinstance(element_type(x.dtype), Format | PairType):
        return reducing.run("sum", prepare, [x, offsets], device, 1, dtype, mode)
    # Integers wrap, so the differences of their prefixes are exact.
    if x.shape[-1]:
        prefixes = cumsum(x, -1, dtype=dtype, device=device)
    else:
        prefixes = kernel_of(POSITIVE).sum(x, axis=-1, keepdims=True, dtype=dtype, device=device)
    before = take(prefixes, _LAST(offsets, device=device), -1, mode="clip", device=device)
    before = _UNLESS_FIRST(offsets, before, device=device)
    return subtract(before[..., 1:], before[..., :-1], device=device)
