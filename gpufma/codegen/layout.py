"""How a kernel reads each of its inputs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from gpufma import blocks
from gpufma.formats import Shape
from gpufma.program.graph import Program


class Layout(NamedTuple):
    """`access` has "dense", "uniform", "strided", "table" or "saved" for each input; a dense input
    that is also output k has "out{k}". Saved inputs are also, in order, the last outputs.
    """

    access: tuple[str, ...]
    rank: int = 0  # of the walk over strided inputs
    narrow: bool = False  # as few elements to an invocation as can be, which compiles fastest


class Walk(NamedTuple):
    """The output's axes, and the strides of each strided input along them."""

    lengths: Shape = ()
    strides: Mapping[int, Shape] = {}


@lru_cache(maxsize=256)
def layout_of(
    program: Program, shapes: tuple[Shape | None, ...], shape: Shape
) -> tuple[Layout, Walk]:
    """For inputs of `shapes`, with None for a parameter, and outputs of `shape`."""
    access, strides = [], {}
    for k, own in enumerate(shapes):
        if own is None or k in program.tables:
            access.append("uniform" if own is None else "table")
        elif own == shape or _without_leading_ones(own) == _without_leading_ones(shape):
            access.append("dense")
        else:
            access.append("strided")
            strides[k] = blocks.broadcast_strides(own, shape)
    if not strides:
        return Layout(tuple(access)), Walk()
    lengths, merged = blocks.merge_axes(shape, list(strides.values()))
    return Layout(tuple(access), len(lengths)), Walk(lengths, dict(zip(strides, merged)))


def _without_leading_ones(shape: Shape) -> Shape:
    return shape[next((k for k, length in enumerate(shape) if length != 1), len(shape)) :]
