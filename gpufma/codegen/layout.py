"""How a kernel reads each of its inputs, and writes each of its outputs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from gpufma import blocks
from gpufma.formats import Shape


class Layout(NamedTuple):
    """`access` has "dense", "uniform", "strided", "table" or "saved" for each input; an input that
    is also output k has "out{k}". Saved inputs are also, in order, the last outputs.
    """

    access: tuple[str, ...]
    rank: int = 0  # of the walk over strided operands
    scattered: tuple[int, ...] = ()  # the outputs that are strided
    narrow: bool = False  # as few elements to an invocation as can be, which compiles fastest


class Walk(NamedTuple):
    """The outputs' axes, and the strides along them of each strided operand, by its position among
    the inputs and then the outputs.
    """

    lengths: Shape = ()
    strides: Mapping[int, Shape] = {}


@lru_cache(maxsize=256)
def layout_of(
    inputs: tuple[str | Shape, ...], outputs: tuple[str | Shape, ...], shape: Shape
) -> tuple[Layout, Walk]:
    """Each operand is an access, or else its strides along `shape`."""
    strides = {k: x for k, x in enumerate((*inputs, *outputs)) if not isinstance(x, str)}
    access = tuple(x if isinstance(x, str) else "strided" for x in inputs)
    if not strides:
        return Layout(access), Walk()
    lengths, merged = blocks.merge_axes(shape, list(strides.values()))
    if not lengths:
        lengths, merged = (1,), [(0,)] * len(merged)
    scattered = tuple(k - len(inputs) for k in strides if k >= len(inputs))
    return Layout(access, len(lengths), scattered), Walk(lengths, dict(zip(strides, merged)))
