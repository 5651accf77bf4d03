"""Tables: arguments that every element of a kernel sees whole, and reads by index."""

from __future__ import annotations

import functools
import math
import operator
from typing import NamedTuple, NoReturn

from gpufma.core.binary import DType
from gpufma.core.blocks import Shape
from gpufma.core.types import INDEX, INT64, LENGTH, UINT32, UINT64, IntegerType, Type, unsigned
from gpufma.ir.signals import BAD_INDEX
from gpufma.ir.values import Value, active, is_integer
from gpufma.ops.selection import WHERE

MAX_AXES = 8


class Table(NamedTuple):
    """Marks an argument of a call as a table."""

    data: object


class TableKind(NamedTuple):
    """What a trace knows of a table."""

    type: Type
    axes: int
    word: IntegerType = UINT32  # it holds every position, and its negative

    @staticmethod
    def of(element: Type, shape: Shape) -> TableKind:
        if not 0 < len(shape) <= MAX_AXES:
            raise ValueError(f"a table must have 1 to {MAX_AXES} axes, not shape {shape}")
        return TableKind(element, len(shape), UINT32 if math.prod(shape) < 1 << 31 else UINT64)


def as_index(given: object) -> Value:
    """An integer of the main program."""
    trace = active()
    if is_integer(given):
        is_counter = isinstance(given, Value) and given.type is INDEX
        return trace.typed(given, UINT32 if is_counter else INT64)
    index = trace.strong(given)
    if not isinstance(index.type, IntegerType):
        raise TypeError(
            f"an index must be an integer, not {index.dtype}; convert it, as in "
            "gpufma.astype(gpufma.floor(x), np.int32)"
        )
    return index


def checked(index: Value, length: Value) -> Value:
    """In the unsigned type of `length`: counted from the end if negative, and 0 if out of range.

    That is an error of the call. The length is below half of its type's range.
    """
    trace = active()
    word = UINT64 if UINT64 in (unsigned(index.type), length.type) else UINT32
    own, end = index.astype(word.dtype), length.astype(word.dtype)
    if isinstance(index.type, IntegerType) and index.type.signed:
        own = trace(WHERE, index < 0, own + end, own)
    trace.require(own < end, BAD_INDEX)
    return trace(WHERE, own < end, trace.view(own, length.type), trace.constant(0, length.type))


class TracedTable:
    """`table[j]` or `table[j, k]` is an element. `shape` holds ints that are known at run time."""

    def __init__(self, value: Value, kind: TableKind, shape: tuple[Value, ...]) -> None:
        self._value, self._word = value, kind.word
        self.shape, self.ndim = shape, kind.axes

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    def at(self, index: object, offset: int = 0) -> Value:
        """Unchecked: the entry of a vector at a loop's index, plus `offset`."""
        return self._read(active().typed(index, INDEX), offset)

    def _read(self, position: Value, offset: int = 0) -> Value:
        builder = active().builder
        return Value(builder, builder.lookup(self._value.number, position.number, offset))

    def __getitem__(self, key: object) -> Value:
        trace, indices = active(), key if isinstance(key, tuple) else (key,)
        if len(indices) != self.ndim or any(type(k) is slice or k is ... for k in indices):
            raise IndexError(
                f"a table of {self.ndim} axes is read an element at a time, with {self.ndim} "
                "integers, as in y[j] or y[j, k]"
            )
        lengths = [trace.view(trace.typed(length, LENGTH), self._word) for length in self.shape]
        position, *others = map(checked, map(as_index, indices), lengths)
        for index, length in zip(others, lengths[1:]):
            position = position * length + index
        if others:  # an empty table has one entry, whatever its other lengths
            size = functools.reduce(operator.mul, lengths)
            position = trace(WHERE, position < size, position, trace.constant(0, self._word))
        return self._read(position)

    def _whole(self, *args: object, **options: object) -> NoReturn:
        raise TypeError(
            "a table's length is known only at run time; loop over it with "
            "gpufma.loop(y.shape[0], ...), and read it as y[j]"
        )

    __len__ = __iter__ = __array__ = _whole
