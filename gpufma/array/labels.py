"""gpufma pairs elements by position, so it refuses pandas' and xarray's whose labels differ."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple


class Axis(NamedTuple):
    name: Hashable  # of an xarray dimension, or None
    index: Any  # a pandas Index, or None


def axes_of(value: object) -> list[Axis]:
    """No axes for a value without labels."""
    pandas, xarray = sys.modules.get("pandas"), sys.modules.get("xarray")
    if pandas and isinstance(value, pandas.Series | pandas.DataFrame):
        return [Axis(None, index) for index in value.axes]
    if xarray and isinstance(value, xarray.DataArray | xarray.Variable):
        indexes = getattr(value, "indexes", {})
        return [Axis(name, indexes.get(name)) for name in value.dims]
    return []


def _differ(first: Axis, second: Axis) -> str | None:
    if None not in (first.name, second.name) and first.name != second.name:
        return f"the dimensions {first.name!r} and {second.name!r}"
    if (
        first.index is not None
        and second.index is not None
        and not first.index.equals(second.index)
    ):
        return "axes whose labels differ"
    return None


def require_alike(placed: Iterable[tuple[Sequence[Axis], Sequence[int | None]]]) -> None:
    """Each operand has its axes, and for each the place at which it meets those of others."""
    met: dict[int, list[Axis]] = {}
    for axes, places in placed:
        for axis, place in zip(axes, places):
            others = [] if place is None else met.setdefault(place, [])
            if what := next(filter(None, (_differ(other, axis) for other in others)), None):
                raise ValueError(
                    f"gpufma pairs elements by position, and this call would pair {what}; align "
                    "the operands first, or pass x.to_numpy() if positions are what you mean"
                )
            others.append(axis)


def require_broadcast_alike(operands: Iterable[Sequence[Axis]]) -> None:
    require_alike((axes, range(-len(axes), 0)) for axes in operands)
