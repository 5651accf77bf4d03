"""The code that all jobs share: it brings strided elements side by side, a block at a time.

So a job's own code sees only contiguous vectors, and is compiled once for all layouts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from gpufma.backends.llvm.codegen.emitter import WORD, Function, Kind, Module, Register, Term
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding

# As in the C interfaces: a tuple's items follow its fixed part, and the address of a NumPy array's
# data follows the header of the object.
_ITEMS, _DATA = tuple.__basicsize__, object.__basicsize__
SLACK = 64  # bytes after a room's elements, which a copy may overwrite


class Walk(IntEnum):
    """The words that lead from an element's number to its place. Further axes follow the two."""

    ITEMSIZE = 0
    SWAPPED = 1  # whether the byte order is not the processor's
    RANK = 2
    LENGTH, STRIDE = 3, 4  # of the innermost axis
    OUTER_LENGTH, OUTER_STRIDE = 5, 6


def walk_words(array: Bits, axes: slice, rank: int) -> list[int]:
    """Over some axes of an array, in C order. There are `rank` >= 2 or fewer."""
    lengths, (strides,) = blocks.merge_axes(array.shape[axes], [array.strides[axes]])
    pairs = [*zip(lengths[::-1], strides[::-1]), *[(1, 0)] * (rank - len(lengths))]
    return [array.itemsize, not array.dtype.isnative, len(lengths), *(n for p in pairs for n in p)]


def data(arrays: Register, k: Term) -> Register:
    """The address of an array's first element. `arrays` is that of a tuple of arrays."""
    return ((arrays.word(k) + _ITEMS).load() + _DATA).load()


def entry_point(
    module: Module, name: str, count: int, write: Callable[..., Register | None]
) -> None:
    """A function of `count` words that Python may call with the thread in any mode.

    `write` takes the function that does the work, and its parameters, and gives its result.
    """
    work = Function(module, f"{name}_work", [WORD] * count)
    work.finish(write(work, *work.parameters))
    code = Function(module, name, [WORD] * count)
    found = code.read_control()
    code.set_control(Rounding.NEAREST_EVEN)
    result = code.call(work, *code.parameters)
    code.write_control(found)
    code.finish(result)


class Shared(NamedTuple):
    """The functions below: within their module, or else their addresses."""

    locate: Function | int
    fetch: Function | int
    in_place: Function | int
    copy: Function | int


def _locate(module: Module) -> Function:
    """`locate(walk, index)` is an element's offset in bytes."""
    code = Function(module, "locate", [WORD] * 2)
    walk, index = code.parameters
    last = (walk.word(Walk.RANK).load() - 1).max(0)

    def field(axis: Register, name: Walk) -> Register:
        return walk.word(axis * 2 + name).load()

    def step(axis: Register, rest: Register, offset: Register) -> Sequence[Register]:
        length = field(axis, Walk.LENGTH)
        return rest / length, offset + rest % length * field(axis, Walk.STRIDE)

    rest, offset = code.loop(0, last, step, [index, index.like(0)])
    return code.finish(offset + rest * field(last, Walk.STRIDE))


def _in_place(module: Module, locate: Function) -> Function:
    """`in_place(walk, base, start, count, lanes)` is the address of those elements, or 0 unless
    they lie side by side and fill whole vectors.
    """
    code = Function(module, "in_place", [WORD] * 5)
    walk, base, start, count, lanes = code.parameters
    itemsize, swapped, rank, length, stride = (walk.word(k).load() for k in range(Walk.STRIDE + 1))
    with code.when(stride.differs(itemsize) | (swapped | count & lanes - 1).differs(0)):
        code.finish_early(0)
    with code.when(rank.equals(1)):
        code.finish_early(base + start * itemsize)
    return code.finish(
        (start % length + count <= length).choose(base + code.call(locate, walk, start), 0)
    )


def _copy(module: Module, locate: Function) -> Function:
    """`copy(walk, base, start, count, room, outward)` moves elements into `room`, or out of it."""
    code = Function(module, "copy", [WORD] * 6)
    walk, base, start, count, room, outward = code.parameters
    itemsize, swapped, _, length, stride, rows, row_stride = (
        walk.word(k).load() for k in range(len(Walk))
    )
    inward = outward.equals(0)

    def run(
        size: int, swaps: bool, place: Register, packed: Register, run_length: Register
    ) -> None:
        def move(_: Register, source: Register, target: Register) -> Sequence[Register]:
            value = source.load(Kind(8 * size))
            target.store(code.intrinsic("bswap", value) if swaps else value)
            return source + source_step, target + target_step

        source_step, target_step = inward.choose(stride, size), (~inward).choose(stride, size)
        is_one_value = inward & stride.equals(0) & int(not swaps)
        with code.when(is_one_value):
            vector = place.load(Kind(8 * size)).splat(SLACK // size)
            code.loop(0, run_length * size, lambda i: (packed + i).store(vector), step=SLACK)
        ends = [inward.choose(place, packed), inward.choose(packed, place)]
        code.loop(is_one_value.choose(run_length, 0), run_length, move, ends)

    def runs(size: int, swaps: bool, done: Register) -> Sequence[Register]:
        """Those up to the end of the two innermost axes, which need no further division."""

        def one(
            done: Register, column: Register, row: Register, place: Register
        ) -> Sequence[Register]:
            run_length = (length - column).min(count - done)
            run(size, swaps, place, room + done * size, run_length)
            return done + run_length, done.like(0), row + 1, place - column * stride + row_stride

        index = start + done
        state = [done, index % length, index / length % rows, base + code.call(locate, walk, index)]
        return code.repeat(state, lambda done, _, row, __: (done < count) & (row < rows), one)[:1]

    for size, swaps in [
        (1, False),
        *((size, swaps) for size in (2, 4, 8) for swaps in (False, True)),
    ]:
        with code.when(itemsize.equals(size) & swapped.equals(int(swaps))):
            code.repeat([count.like(0)], lambda done: done < count, partial(runs, size, swaps))
    return code.finish()


def _fetch(module: Module, in_place: Function, copy: Function) -> Function:
    """`fetch(walk, base, start, count, lanes, room)` is an address where they lie side by side."""
    code = Function(module, "fetch", [WORD] * 6)
    walk, base, start, count, lanes, room = code.parameters
    address = code.call(in_place, walk, base, start, count, lanes)
    with code.when(address.differs(0)):
        code.finish_early(address)
    code.call(copy, walk, base, start, count, room, 0)
    return code.finish(room)


def write_shared(module: Module) -> Shared:
    locate = _locate(module)
    in_place, copy = _in_place(module, locate), _copy(module, locate)
    return Shared(locate, _fetch(module, in_place, copy), in_place, copy)
