"""How a kernel reads each of its inputs, and writes each of its outputs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from gpufma.core import blocks
from gpufma.core.types import Shape

MAX_LANES = 16  # elements in a packet


class Layout(NamedTuple):
    """`access` has "dense", "uniform", "strided", "runs", "table" or "saved" for each input; an
    input that is also output k has "out{k}". One in runs is strided, but contiguous along the last
    axis, which is no shorter than a packet. Saved inputs are also, in order, the last
    outputs.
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
    inputs: tuple[str | Shape, ...],
    outputs: tuple[str | Shape, ...],
    shape: Shape,
    padded: bool = True,
) -> tuple[Layout, Walk]:
    """Each operand is an access, or else its strides along `shape`.

    Runs are read in vectors of 16 bytes, so the inputs' buffers must be `padded` for that.
    """
    strides = {k: x for k, x in enumerate((*inputs, *outputs)) if not isinstance(x, str)}
    access = tuple(x if isinstance(x, str) else "strided" for x in inputs)
    if not strides:
        return Layout(access), Walk()
    lengths, merged = blocks.merge_axes(shape, list(strides.values()))
    if not lengths:
        lengths, merged = (1,), [(0,)] * len(merged)
    if padded and lengths[-1] >= MAX_LANES:
        runs = {k for k, own in zip(strides, merged) if own[-1] == 1}
        access = tuple("runs" if k in runs else how for k, how in enumerate(access))
    scattered = tuple(k - len(inputs) for k in strides if k >= len(inputs))
    return Layout(access, len(lengths), scattered), Walk(lengths, dict(zip(strides, merged)))
