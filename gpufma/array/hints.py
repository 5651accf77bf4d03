"""The types in public signatures. Overloads say that an Array in gives an Array out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import (
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

import numpy as np
import numpy.typing as npt

from gpufma.array.handle import Handle
from gpufma.core.binary import Bits as NDArray
from gpufma.core.rounding import RoundingName
from gpufma.core.scalars import Number
from gpufma.ir.operators import Operators
from gpufma.ir.pairs import DTypeLike, Pair
from gpufma.ir.values import Value
from gpufma.placement.selection import DeviceSpec

__all__ = ["ArrayLike", "DTypeLike", "NDArray", "Operand", "RoundingName"]

ArrayLike: TypeAlias = npt.ArrayLike | Number | Sequence[Number]
Operand: TypeAlias = ArrayLike | Operators
# What gives a result of NumPy's, unless it meets something else.
Plain: TypeAlias = NDArray | np.generic | Number | Sequence[object]
Target: TypeAlias = NDArray | Handle | Pair
Axes: TypeAlias = int | Sequence[int] | None
ShapeLike: TypeAlias = int | Sequence[int]

Own = TypeVar("Own", bound=Handle | Value)
Out = TypeVar("Out", bound=Target)
# `RoundingName`, or `Never` for an operation that does not round.
Mode = TypeVar("Mode")


class Options(TypedDict, Generic[Mode], total=False):
    rounding: Mode
    device: DeviceSpec


# In each of these, the last overload is for double words and for other libraries' arrays.
class Unary(Protocol[Mode]):  # type: ignore[misc]
    @overload
    def __call__(self, x: Own, /, **options: Unpack[Options[Mode]]) -> Own: ...
    @overload
    def __call__(self, x: Plain, /, **options: Unpack[Options[Mode]]) -> NDArray: ...
    @overload
    def __call__(self, x: Operand, /, *, out: Out, **options: Unpack[Options[Mode]]) -> Out: ...
    @overload
    def __call__(
        self, x: Operand, /, *, out: object = None, **options: Unpack[Options[Mode]]
    ) -> Any: ...


class Binary(Protocol[Mode]):  # type: ignore[misc]
    @overload
    def __call__(self, a: Own, b: Own | Plain, /, **options: Unpack[Options[Mode]]) -> Own: ...
    @overload
    def __call__(self, a: Plain, b: Own, /, **options: Unpack[Options[Mode]]) -> Own: ...
    @overload
    def __call__(self, a: Plain, b: Plain, /, **options: Unpack[Options[Mode]]) -> NDArray: ...
    @overload
    def __call__(
        self, a: Operand, b: Operand, /, *, out: Out, **options: Unpack[Options[Mode]]
    ) -> Out: ...
    @overload
    def __call__(
        self, a: Operand, b: Operand, /, *, out: object = None, **options: Unpack[Options[Mode]]
    ) -> Any: ...


class Ternary(Protocol[Mode]):  # type: ignore[misc]
    @overload
    def __call__(
        self, a: Own, b: Own | Plain, c: Own | Plain, /, **options: Unpack[Options[Mode]]
    ) -> Own: ...
    @overload
    def __call__(
        self, a: Plain, b: Own, c: Own | Plain, /, **options: Unpack[Options[Mode]]
    ) -> Own: ...
    @overload
    def __call__(self, a: Plain, b: Plain, c: Own, /, **options: Unpack[Options[Mode]]) -> Own: ...
    @overload
    def __call__(
        self, a: Plain, b: Plain, c: Plain, /, **options: Unpack[Options[Mode]]
    ) -> NDArray: ...
    @overload
    def __call__(
        self, a: Operand, b: Operand, c: Operand, /, *, out: Out, **options: Unpack[Options[Mode]]
    ) -> Out: ...
    @overload
    def __call__(
        self,
        a: Operand,
        b: Operand,
        c: Operand,
        /,
        *,
        out: object = None,
        **options: Unpack[Options[Mode]],
    ) -> Any: ...


class TwoResults(Protocol[Mode]):  # type: ignore[misc]
    @overload
    def __call__(
        self, a: Own, b: Own | Plain, /, **options: Unpack[Options[Mode]]
    ) -> tuple[Own, Own]: ...
    @overload
    def __call__(
        self, a: Plain, b: Own, /, **options: Unpack[Options[Mode]]
    ) -> tuple[Own, Own]: ...
    @overload
    def __call__(
        self, a: Plain, b: Plain, /, **options: Unpack[Options[Mode]]
    ) -> tuple[NDArray, NDArray]: ...
    @overload
    def __call__(
        self, a: Operand, b: Operand, /, *, out: object = None, **options: Unpack[Options[Mode]]
    ) -> Any: ...


class UnaryWithTwoResults(Protocol[Mode]):  # type: ignore[misc]
    @overload
    def __call__(self, x: Own, /, **options: Unpack[Options[Mode]]) -> tuple[Own, Own]: ...
    @overload
    def __call__(
        self, x: Plain, /, **options: Unpack[Options[Mode]]
    ) -> tuple[NDArray, NDArray]: ...
    @overload
    def __call__(
        self, x: Operand, /, *, out: object = None, **options: Unpack[Options[Mode]]
    ) -> Any: ...


Keywords = ParamSpec("Keywords")


# The same for functions with keywords of their own. With a `dtype` that is a double word, the
# result is one too, which these do not show.
class OfOneArray(Protocol[Keywords]):
    @overload
    def __call__(self, x: Own, /, *_: Keywords.args, **options: Keywords.kwargs) -> Own: ...
    @overload
    def __call__(self, x: Plain, /, *_: Keywords.args, **options: Keywords.kwargs) -> NDArray: ...
    @overload
    def __call__(self, x: Operand, /, *_: Keywords.args, **options: Keywords.kwargs) -> Any: ...


class OfTwoArrays(Protocol[Keywords]):
    @overload
    def __call__(
        self, x: Own, y: Own | Plain, /, *_: Keywords.args, **options: Keywords.kwargs
    ) -> Own: ...
    @overload
    def __call__(
        self, x: Plain, y: Own, /, *_: Keywords.args, **options: Keywords.kwargs
    ) -> Own: ...
    @overload
    def __call__(
        self, x: Plain, y: Plain, /, *_: Keywords.args, **options: Keywords.kwargs
    ) -> NDArray: ...
    @overload
    def __call__(
        self, x: Operand, y: Operand, /, *_: Keywords.args, **options: Keywords.kwargs
    ) -> Any: ...


def of_one_array(
    function: Callable[Concatenate[Operand, Keywords], object],
) -> OfOneArray[Keywords]:
    return cast("OfOneArray[Keywords]", function)


def of_two_arrays(
    function: Callable[Concatenate[Operand, Operand, Keywords], object],
) -> OfTwoArrays[Keywords]:
    return cast("OfTwoArrays[Keywords]", function)
