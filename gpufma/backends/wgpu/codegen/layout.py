"""How a kernel reads each of its inputs, and writes each of its outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from gpufma.backends.memory import MAX_LANES, Buffer, Resident, View
from gpufma.core import blocks
from gpufma.core.blocks import Shape
from gpufma.ir.program import Program


class Access(StrEnum):
    """How a shader reaches an operand."""

    DENSE = "dense"  # in whole packets
    UNIFORM = "uniform"  # one value for all elements, among the parameters
    STRIDED = "strided"  # an element at a time
    RUNS = "runs"  # strided, but contiguous along a last axis that is no shorter than a packet
    TABLE = "table"  # whole, at indices that the program computes
    SAVED = "saved"  # a loop's state from the dispatch before
    SIGNAL = "signal"  # ORed into the status


class InPlace(NamedTuple):
    """An input that is also an output, and is read through that output's binding."""

    output: int


class Layout(NamedTuple):
    """What a shader must know of its operands. Saved inputs are, in order, the last outputs too."""

    access: tuple[Access | InPlace, ...]  # of each input
    rank: int = 0  # of the walk over strided operands
    scattered: tuple[int, ...] = ()  # the outputs that are strided
    narrow: bool = False  # as few elements to an invocation as can be, which compiles fastest


class Walk(NamedTuple):
    """The outputs' axes, and the strides along them of each strided operand, by its position among
    the inputs and then the outputs.
    """

    lengths: Shape = ()
    strides: Mapping[int, Shape] = {}


def layout_of(
    program: Program,
    inputs: Sequence[View],
    outputs: Sequence[Resident],
    in_place: Mapping[int, InPlace],
) -> tuple[Layout, Walk]:
    """A NumPy input is 0-d. Each other one is a table, or has the shape of the outputs."""
    access: list[Access | InPlace] = []
    strides: dict[int, Shape] = {}
    padded = True  # runs are read in vectors of 16 bytes, for which a user's buffer may lack room
    for k, x in enumerate(inputs):
        if not isinstance(x, Resident):
            access.append(Access.UNIFORM)
        elif k in program.tables:
            access.append(Access.TABLE)
        else:
            padded &= not x.buffer.foreign
            access.append(in_place.get(k, Access.DENSE if x.dense else Access.STRIDED))
            if access[k] == Access.STRIDED:
                strides[k] = x.strides
    scattered = tuple(j for j, x in enumerate(outputs) if not x.dense)
    strides |= {len(inputs) + j: outputs[j].strides for j in scattered}
    if not strides:
        return Layout(tuple(access)), Walk()
    lengths, merged = blocks.merge_axes(outputs[0].shape, list(strides.values()))
    if not lengths:
        lengths, merged = (1,), [(0,)] * len(merged)
    if padded and lengths[-1] >= MAX_LANES:
        runs = {k for k, own in zip(strides, merged) if own[-1] == 1}
        access = [Access.RUNS if k in runs else how for k, how in enumerate(access)]
    return Layout(tuple(access), len(lengths), scattered), Walk(lengths, dict(zip(strides, merged)))


def layout_of_call(program: Program, inputs: Sequence[View], shape: Shape) -> Layout:
    """For new results of `shape`, once the NumPy arrays among the inputs are on the adapter."""
    nowhere, staged = Buffer(None), list(inputs)
    for k, (x, element) in enumerate(zip(inputs, program.input_types)):
        if isinstance(x, Resident) or x.ndim:
            array = x if isinstance(x, Resident) else Resident(nowhere, x.shape, element)
            staged[k] = array if k in program.tables else array.broadcast_to(shape)
    outputs = [Resident(nowhere, shape, element) for element in program.output_types]
    return layout_of(program, staged, outputs, {})[0]
