"""What a kernel's function computes with while it is traced."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import numpy.typing as npt

from gpufma.core.binary import DType
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import NUMBER_TYPES
from gpufma.core.types import IntegerType, type_of
from gpufma.ir.builder import Builder
from gpufma.ir.feeds import Feed
from gpufma.ir.operators import Operators, unsupported
from gpufma.ir.pairs import DTypeLike, element_type
from gpufma.ops.record import Operation

if TYPE_CHECKING:
    from gpufma.ir.tracing import Trace


class _Current(threading.local):
    trace: Trace | None = None


current = _Current()


def active() -> Trace:
    if current.trace is None:
        raise ValueError("a traced value is used after its kernel returned")
    return current.trace


def no_reductions(name: str) -> TypeError:
    return TypeError(
        f"a kernel sees one element at a time, so it cannot use {name}; "
        f"return the terms, and call the kernel's own .sum, or gpufma.{name} on its result"
    )


def is_weak(value: object) -> bool:
    """Whether it is float64 only until it meets an array, as a Python scalar is."""
    return value.weak if isinstance(value, Value) else type(value) in NUMBER_TYPES


def is_integer(value: object) -> bool:
    if isinstance(value, Value):
        return value.integer
    return type(value) is int or isinstance(value, np.integer)


class Value(Operators):
    """One that depends on Python scalars alone lives in the trace's prelude."""

    __slots__ = ("builder", "declared", "integer", "number", "type", "weak", "whole")

    def __init__(
        self,
        builder: Builder[Feed],
        number: int,
        weak: bool = False,
        integer: bool = False,
        whole: int | None = None,
    ):
        self.builder = builder
        self.number = number
        self.type = builder.types[number]
        self.weak = weak
        self.integer = integer  # whether it is a Python int; see `whole_numbers`
        self.whole = whole
        self.declared: IntegerType | None = None

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def astype(self, dtype: DTypeLike) -> Any:
        return active().convert(self, element_type(dtype, self), Rounding.NEAREST_EVEN)

    def view(self, dtype: npt.DTypeLike) -> Value:
        """The same bits in another type of the same width."""
        own, target = active().strong(self), type_of(dtype)
        if own.type.itemsize != target.itemsize:
            raise TypeError(
                f"in a kernel a view keeps its width, and {own.dtype} is not as wide as "
                f"{target.dtype}"
            )
        return active().view(own, target)

    def sum(self, *args: object, **options: object) -> NoReturn:
        raise no_reductions("sum")

    def _operate(self, op: Operation, operands: Sequence[object], out: object = None) -> object:
        if out is not None:
            raise TypeError("out= has no meaning inside a kernel; return the value")
        return active().operate(op, operands)

    def _contract(self, name: str, x: object, y: object) -> NoReturn:
        raise no_reductions(name)

    def __repr__(self) -> str:
        return f"<traced {self.type}>"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value has no truth value, since it differs between elements and calls; write "
            "gpufma.where(x > 0, a, b) for `if`, & | ~ for and/or/not, gpufma.fmax for max, or "
            "declare a scalar argument with kernel(static=...)"
        )

    def _refuse_loop_index(self) -> None:
        if (
            self.integer or isinstance(self.type, IntegerType)
        ) and self.builder is active().builder:
            raise TypeError(
                "this integer is known only at run time, so it cannot index a list or an array, "
                "nor be a Python number; pass the array as an argument that kernel(tables=...) "
                "names"
            )

    def __index__(self) -> NoReturn:
        self._refuse_loop_index()
        raise TypeError(
            "a traced value is no Python number; use gpufma's functions in place of math's and "
            "gpufma.loop in place of range, or declare a scalar argument with kernel(static=...)"
        )

    def __array__(self, *args: object, **options: object) -> NoReturn:
        self._refuse_loop_index()
        raise unsupported("conversion of a traced value to a NumPy array")

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(
            "a kernel sees one element at a time; index before the call, or name the argument in "
            "kernel(tables=...)"
        )

    def __round__(self, digits: object = None) -> NoReturn:
        raise TypeError("write gpufma.rint(x) to round a traced value")
