"""Which axes of which operands a reduction pairs up, keeps and reduces, by NumPy's rules."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpufma.backends.memory import Resident
from gpufma.core.blocks import Shape, broadcast

# Where each axis of an operand goes. One of length 1 may go nowhere.
Places: TypeAlias = tuple[int | None, ...]


class Pairing(NamedTuple):
    shape: Shape  # the kept axes, then the reduced ones
    kept: int
    places: Sequence[Places]  # for each operand, where in `shape` each of its axes goes
    result_shape: Shape  # the kept axes, with those of `keepdims`

    @property
    def length(self) -> int:
        return math.prod(self.shape[self.kept :])

    def of_one_term(self) -> Pairing:
        return self._replace(shape=(*self.shape[: self.kept], 1))


def hashable(axis: int | Sequence[int] | None) -> int | tuple[int, ...] | None:
    if axis is None or type(axis) is int:
        return axis
    return tuple(map(operator.index, np.atleast_1d(axis)))


def aligned(array: Any, places: Places, shape: Shape) -> Any:
    """A view of a resident, NumPy or Dask array with its axes at `places`, broadcast to `shape`."""
    if isinstance(array, Resident):
        strides = dict(zip(places, array.strides))
        return array.view(array.offset, shape, [strides.get(k, 0) for k in range(len(shape))])
    if array.shape == shape and places == tuple(range(len(shape))):
        return array
    own = [place for place in places if place is not None]
    if None in places:
        array = array[(*(0 if place is None else slice(None) for place in places), ...)]
    ordered = array.transpose(sorted(range(len(own)), key=own.__getitem__))
    expanded = ordered[
        (*(slice(None) if axis in places else None for axis in range(len(shape))), ...)
    ]
    return expanded if expanded.shape == shape else np.broadcast_to(expanded, shape)


def over_axes(
    shape: Shape, axis: int | Sequence[int] | None, keepdims: bool, order: Sequence[int]
) -> Pairing:
    """One operand. Its reduced axes are taken in `order`, that of its memory."""
    chosen = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    kept = [k for k in range(len(shape)) if k not in chosen]
    axes = kept + [k for k in order if k in chosen]
    result = tuple(1 if k in chosen else n for k, n in enumerate(shape) if keepdims or k in kept)
    lengths = tuple(shape[k] for k in axes) + (1,) * (not chosen)
    return Pairing(lengths, len(kept), [tuple(map(axes.index, range(len(shape))))], result)


def _paired(
    name: str,
    shapes: Sequence[Shape],
    axes: Sequence[int],
    rows: Shape,
    places: Sequence[Sequence[int]],
) -> Pairing:
    """`places` is for each operand's axes other than the reduced one."""
    lengths = [shape[axis] for shape, axis in zip(shapes, axes)]
    if lengths[0] != lengths[1]:
        raise ValueError(
            f"{name} of shapes {shapes[0]} and {shapes[1]} pairs an axis of length {lengths[0]} "
            f"with one of length {lengths[1]}; they must be equal"
        )
    full = [(*own[:axis], len(rows), *own[axis:]) for own, axis in zip(places, axes)]
    return Pairing((*rows, lengths[0]), len(rows), full, rows)


def _require_axes(name: str, shapes: Sequence[Shape]) -> None:
    if not all(shapes):
        raise ValueError(
            f"{name} needs operands with at least one axis; use gpufma.fma for scalars"
        )


def vecdot(shapes: Sequence[Shape], axis: int, keepdims: bool) -> Pairing:
    _require_axes("vecdot", shapes)
    axes = [normalize_axis_index(axis, len(shape)) for shape in shapes]
    others = [shape[:k] + shape[k + 1 :] for shape, k in zip(shapes, axes)]
    rows = broadcast(others)
    found = _paired(
        "vecdot", shapes, axes, rows, [range(len(rows) - len(own), len(rows)) for own in others]
    )
    at = normalize_axis_index(axis, len(rows) + 1)
    return found._replace(result_shape=(*rows[:at], 1, *rows[at:])) if keepdims else found


def in_segments(found: Pairing, count: int) -> Pairing:
    """With one more kept axis, along which no operand varies."""
    kept = found.kept
    places = [tuple(kept + 1 if place == kept else place for place in own) for own in found.places]
    rows = (*found.shape[:kept], count)
    return Pairing((*rows, found.length), kept + 1, places, rows)


def dot(shapes: Sequence[Shape]) -> Pairing:
    x, y = shapes
    if not x or not y:
        return Pairing((*x, *y, 1), len(x + y), [tuple(range(len(own))) for own in shapes], x + y)
    axis = max(len(y) - 2, 0)
    rows = x[:-1] + y[:axis] + y[axis + 1 :]
    return _paired(
        "dot", shapes, (len(x) - 1, axis), rows, [range(len(x) - 1), range(len(x) - 1, len(rows))]
    )


def matmul(shapes: Sequence[Shape]) -> Pairing:
    _require_axes("matmul", shapes)
    x, y = shapes
    batch = broadcast([x[:-2], y[:-2]])
    rows = batch + x[-2:-1] + y[1:][-1:]
    places = [
        [*range(len(batch) - len(own[:-2]), len(batch)), *([place] if len(own) > 1 else [])]
        for own, place in ((x, len(batch)), (y, len(rows) - 1))
    ]
    return _paired("matmul", shapes, (len(x) - 1, max(len(y) - 2, 0)), rows, places)
