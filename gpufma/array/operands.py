"""Turns what users pass into bits and an element type."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from gpufma.array import labels
from gpufma.array.handle import Handle
from gpufma.array.labels import Axis
from gpufma.array.plugins import DLPACK
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.scalars import NUMBER_TYPES, Number, rounded, scalar_bits, shown
from gpufma.core.types import FLOAT64, NATIVE_TYPES, IntegerType, Type, as_bits, find_type, type_of
from gpufma.ir.operators import Operators
from gpufma.ir.pairs import DTypeLike, Pair, element_type
from gpufma.ir.tables import Table, TableKind
from gpufma.ir.tracing import Kind
from gpufma.ir.values import Value

# float64 holds every integer up to this one.
EXACT_INTEGERS = 1 << FLOAT64.precision


Given = TypeVar("Given")


class Shaped(Protocol):
    """What an Array, a double word, a Dask array and NumPy's have in common."""

    @property
    def shape(self) -> Shape: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> Any: ...
    @property
    def reshape(self) -> Callable[..., Shaped]: ...
    def __getitem__(self, key: Any, /) -> Shaped: ...
    def __array__(self) -> Bits: ...


def refuse_masked(value: object) -> None:
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        raise TypeError(
            "gpufma does not carry the mask of a masked array; pass x.filled(np.nan) or x.data, "
            "and put the mask back on the result"
        )


def is_lazy(value: object) -> bool:
    dask = sys.modules.get("dask.array")
    return dask is not None and isinstance(value, dask.Array)


def _item_types(items: Sequence[object]) -> set[type]:
    """Of the Python numbers in nested lists, with `np.integer` for any of NumPy's integers."""
    types = set(map(type, items))
    if types <= {*NUMBER_TYPES, bool}:
        return types
    labels.require_broadcast_alike(map(labels.axes_of, items))
    for item in items:
        if isinstance(item, list | tuple):
            types |= _item_types(item)
        elif isinstance(item, Operators):
            raise TypeError(f"a list cannot hold a {type(item).__name__}; pass it on its own")
        elif not isinstance(item, Number) and unrounded(item).dtype.kind in "iu":
            types.add(np.integer)
        elif not isinstance(item, Number):
            from_host(item)
    return types


def _from_list(items: Sequence[object]) -> Bits:
    types, array = {int} if isinstance(items, range) else _item_types(items), np.asarray(items)
    if (
        types & {int, np.integer}
        and array.dtype.kind == "f"
        and (np.abs(array) >= EXACT_INTEGERS).any()
    ):
        return np.asarray(items, object)  # NumPy may have rounded one
    return array


def unrounded(value: object) -> Bits:
    """A plain NumPy array of the very numbers in `value`, with no copy where that can be.

    A list may give integers, or Python's own numbers as objects.
    """
    refuse_masked(value)
    if isinstance(value, list | tuple | range):
        return _from_list(value)
    if not isinstance(value, np.ndarray | np.generic) and DLPACK.loaded.is_offered(value):
        return DLPACK.loaded.receive(value)
    array = np.asarray(value)
    if array.dtype.kind in "OUS" and not isinstance(value, np.ndarray):
        raise TypeError(
            f"gpufma computes with arrays, lists and numbers, not with {type(value).__name__}; "
            "convert it with float() or np.asarray, or declare it with kernel(static=...)"
        )
    return array


def require_to_fit(given: object, array: object, target: object) -> None:
    """As in NumPy, the integers of a list must fit their type, where those of an array wrap."""
    is_list = isinstance(given, list | tuple | range) and isinstance(target, IntegerType)
    if is_list and isinstance(array, np.ndarray) and array.dtype.kind in "iu" and array.size:
        for end in (array.min(), array.max()):
            cast(IntegerType, target).bits_of(end)


def python_number(item: object) -> Number:
    """An element of an array of objects."""
    if isinstance(item, Number):
        return item
    if isinstance(item, np.generic | np.ndarray | Handle) and not item.ndim:
        return python_number(np.asarray(item).item())
    raise TypeError(f"an array of objects must hold numbers, not a {type(item).__name__}")


def fits_float64(integers: Bits) -> bool:
    return not integers.size or max(int(integers.max()), -int(integers.min())) <= EXACT_INTEGERS


def _exact_bits(item: object) -> int:
    number = python_number(item)
    bits, exact = rounded(number, FLOAT64)
    if not exact:
        raise ValueError(
            f"a list means float64, which does not hold the number {shown(number)} exactly; "
            "round it with gpufma.astype(x, 'float64'), or keep 106 bits with "
            "gpufma.astype(x, DoubleWord)"
        )
    return bits


def to_numpy(value: object) -> Bits:
    """As `unrounded`, but Python's numbers in a list become float64, which must hold them."""
    array = unrounded(value)
    if not isinstance(value, list | tuple | range) or array.dtype.kind not in "iuO":
        return array
    if array.dtype.kind != "O" and not isinstance(value, range) and int not in _item_types(value):
        return array
    if array.dtype.kind != "O" and fits_float64(array):
        return array.astype(np.float64)
    bits = np.array([_exact_bits(item) for item in array.ravel().tolist()], FLOAT64.bits)
    return bits.view(np.float64).reshape(array.shape)


def as_array(value: object) -> Shaped:
    """An Array, a double word or a Dask array as it is, and anything else as NumPy's."""
    is_own = isinstance(value, Handle | Pair) or is_lazy(value)
    return cast(Shaped, value if is_own else to_numpy(value))


def integers_kept(value: object) -> object:
    """Where integers are wanted, a Python int or a list of them does not mean float64."""
    return unrounded(value) if isinstance(value, int | list | tuple | range) else value


def for_dtype(value: Given, dtype: DTypeLike | None) -> Given:
    """`integers_kept`, if that is an integer type."""
    is_whole = dtype is not None and isinstance(element_type(dtype), IntegerType)
    return cast(Given, integers_kept(value)) if is_whole else value


def from_host(value: object) -> tuple[Bits, Type]:
    """Anything that NumPy can read; a Python number becomes float64."""
    if isinstance(value, Number) and type(value) in NUMBER_TYPES:
        return np.array(scalar_bits(value, FLOAT64), FLOAT64.bits), FLOAT64
    array = to_numpy(value)
    element = type_of(array.dtype)
    return as_bits(array, element), element


class Operands:
    """A call's arguments, with a double word as its two words.

    Each of `values` is NumPy's bits, an Array, a lazy array or a Python number. Calls with equal
    `signature` differ only in their data.
    """

    arrays: tuple[Handle, ...] = ()
    lazy = False  # whether a Dask array is among them
    labels: Mapping[int, list[Axis]] = MappingProxyType({})

    def __init__(self, arguments: Sequence[object]) -> None:
        self.kinds: list[Kind] = []
        self.values: list[Any] = []
        self.signature: list[object] = []
        kinds, values, signature = self.kinds, self.values, self.signature
        for x in arguments:
            if type(x) is np.ndarray and (element := NATIVE_TYPES.get(x.dtype)):
                kinds.append(element)
                values.append(x.view(element.bits))
                signature += element, x.shape, x.strides
            else:
                self._add(x)

    def _add(self, value: object) -> None:
        kind: Kind
        signature: object
        if isinstance(value, Handle):
            kind, signature = value._type, value._signature()
            self.arrays += (value,)
        elif _is_python_number(value):
            kind = signature = (
                type(value)
                if isinstance(value, np.integer)
                else int
                if isinstance(value, int)
                else float
            )
        elif isinstance(value, Pair):
            self.signature.append(type(value))
            self._add(value.hi)
            self._add(value.lo)
            return
        elif isinstance(value, Table):
            self._add_table(value.data)
            return
        elif isinstance(value, Value):
            raise ValueError("a traced value is used after its kernel returned")
        elif is_lazy(value):
            kind = signature = type_of(cast(Bits, value).dtype)
            self.lazy = True
        else:
            if type(value) is not np.ndarray:
                self.labels = {**self.labels, len(self.values): labels.axes_of(value)}
                value = to_numpy(value)
            kind = find_type(value.dtype) or type_of(value.dtype)
            bits = as_bits(value, kind)
            value, signature = bits, (kind, bits.dtype, bits.shape, bits.strides)
        self.kinds.append(kind)
        self.values.append(value)
        self.signature.append(signature)

    def _add_table(self, data: object) -> None:
        if isinstance(data, Pair):
            raise TypeError(
                "a table holds plain numbers; pass the words x.hi and x.lo as two tables"
            )
        if is_lazy(data):
            raise TypeError("a table comes whole, so it cannot be a Dask array; compute it first")
        self.signature.append(Table)
        self._add(data if isinstance(data, Handle) else to_numpy(data))
        self.kinds[-1] = TableKind.of(cast(Type, self.kinds[-1]), self.values[-1].shape)

    @property
    def shapes(self) -> list[Shape]:
        """Of the arrays that broadcast."""
        return [x.shape for x, kind in zip(self.values, self.kinds) if isinstance(kind, Type)]


def _is_python_number(value: object) -> bool:
    """A NumPy integer passes as a loop's count and among integers, and is refused among floats."""
    if isinstance(value, np.generic):
        return isinstance(value, np.integer)
    return type(value) in NUMBER_TYPES or (
        isinstance(value, Number) and not isinstance(value, bool)
    )
