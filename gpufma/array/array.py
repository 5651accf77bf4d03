"""`Array`: data on a device, or a view of it; and the functions that make one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast, overload

import numpy as np
import numpy.typing as npt

from gpufma.array import casting, gather, indexing, reductions, storing
from gpufma.array.elementwise import kernel_of
from gpufma.array.handle import Handle
from gpufma.array.hints import DTypeLike, NDArray, Operand, RoundingName, ShapeLike
from gpufma.array.operands import require_to_fit, to_numpy
from gpufma.backends.memory import Resident
from gpufma.core.plugins import NUMPY_FUNCTIONS
from gpufma.core.types import Format, IntegerType, type_of
from gpufma.ir.pairs import Pair, PairType, element_type
from gpufma.ir.values import is_weak
from gpufma.ops.record import Operation
from gpufma.placement.device import HOST, Device, wgpu_backend
from gpufma.placement.selection import DeviceSpec, get_device

if TYPE_CHECKING:
    import wgpu

Words = TypeVar("Words", bound=Pair)


def _method(function: Callable[..., object]) -> Callable[..., Array]:
    """With NumPy's signature, and gpufma's further keywords."""

    def method(self: Array, *args: object, **options: object) -> Array:
        return cast(Array, NUMPY_FUNCTIONS.loaded.dispatch(function, (self, *args), options))

    method.__doc__ = f"`gpufma.{function.__name__}` of this Array."
    return method


def _methods(*functions: Callable[..., object]) -> list[Callable[..., Array]]:
    return list(map(_method, functions))


class Array(Handle):
    """Make one with `asarray`, `empty`, `zeros` or `full`; `np.asarray(x)` downloads it.

    Calls on it return before the device has finished. Indexing and `.T` give views, as in NumPy.
    """

    __slots__ = ()

    @staticmethod
    def from_buffer(
        buffer: wgpu.GPUBuffer, shape: ShapeLike, dtype: npt.DTypeLike, device: Device | None = None
    ) -> Array:
        """The start of a `wgpu.GPUBuffer` with STORAGE usage, as an Array. Nothing is copied.

        `device` is only needed to choose a variant; it must be on the buffer's `GPUDevice`.
        """
        from gpufma.backends.wgpu.runtime.adapters import wrap

        data, owner = wrap(buffer, indexing.stand_in(shape).shape, type_of(dtype))
        place = Device.from_wgpu(owner) if device is None else get_device(device)
        if place.wgpu_device is not owner:
            raise ValueError(
                f"the buffer belongs to another GPUDevice than {place}; leave device out"
            )
        return Array(data, data.type, place)

    @property
    def buffer(self) -> wgpu.GPUBuffer:
        """The `wgpu.GPUBuffer`, whose first `nbytes` are the elements in C order.

        From now on, each call on this Array is submitted at once, so in order with your own.
        """
        backend = wgpu_backend(self.device)
        if backend is None or not isinstance(self._data, Resident):
            raise ValueError("an Array on the host has no GPUBuffer; move it with .to_device()")
        return backend.share(self._data)

    def __reduce__(self) -> tuple[object, tuple[NDArray, None, Device]]:
        return asarray, (np.asarray(self), None, self.device)

    def astype(self, dtype: DTypeLike, *, rounding: RoundingName = "nearest_even") -> Self:
        return casting.astype(self, dtype, rounding=rounding)

    def __getitem__(self, key: object) -> Self:
        return super().__getitem__(key) if indexing.is_basic(key) else gather.indexed(self, key)

    def __setitem__(self, key: object, value: Operand) -> None:
        self._check_writable()
        storing.assign(value, self._view(indexing.select(self._data, key)))

    def item(self) -> float:
        """The only element, as a Python float, int or bool."""
        if self.size != 1:
            raise TypeError(
                f"only an Array of one element is a number, not one of shape {self.shape}"
            )
        own = self.to_device(HOST)
        return np.asarray(own.astype(np.float64) if isinstance(self._type, Format) else own).item()

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim or not isinstance(self._type, IntegerType):
            raise TypeError(
                f"only an integer Array of no axes is an index, not {self.dtype} {self.shape}"
            )
        return int(self)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                "the truth of an Array is ambiguous; use gpufma.any(x) or gpufma.all(x)"
            )
        return bool(self.item())

    def _operate(self, op: Operation, operands: Sequence[object], out: object = None) -> object:
        return kernel_of(op)._call(operands, {}, out, None)

    def _contract(self, name: str, x: object, y: object) -> object:
        return getattr(reductions, name)(x, y)

    sum, max, min, any, all = _methods(np.sum, np.max, np.min, np.any, np.all)
    mean, var, std, cumsum = _methods(np.mean, np.var, np.std, np.cumsum)
    argmax, argmin, clip, take = _methods(np.argmax, np.argmin, np.clip, np.take)


@overload
def empty(shape: ShapeLike, dtype: npt.DTypeLike = ..., device: DeviceSpec = None) -> Array: ...
@overload
def empty(shape: ShapeLike, dtype: DTypeLike, device: DeviceSpec = None) -> Any: ...
def empty(shape: ShapeLike, dtype: DTypeLike = np.float64, device: DeviceSpec = None) -> object:
    """An Array whose elements are arbitrary."""
    element = element_type(dtype)
    if isinstance(element, PairType):
        return element.pair._from_words(
            *(empty(shape, element.word.dtype, device) for _ in range(2))
        )
    return Array._allocated(indexing.stand_in(shape).shape, element, get_device(device))


def _filled(
    shape: ShapeLike | None, x: object, dtype: DTypeLike | None, device: DeviceSpec
) -> Array:
    """A new Array. Without a `dtype`, it has the format of `x`; with one, `x` is rounded once."""
    first = x.hi if isinstance(x, Pair) else x
    if device is None and isinstance(first, Array):
        device = first.device
    if dtype is None and not is_weak(x):
        x = x if isinstance(x, Pair | Array) else to_numpy(x)
        dtype = x.dtype
    given, x = x, storing.as_operand(x)
    element = element_type(np.float64 if dtype is None else dtype, x)
    require_to_fit(given, x, element)
    target: Array = empty(storing.shape_of(x) if shape is None else shape, element.dtype, device)
    storing.store(x, target)
    return target


@overload
def asarray(x: Words, dtype: None = None, device: DeviceSpec = None) -> Words: ...  # type: ignore[overload-overlap]
@overload
def asarray(x: Operand, dtype: npt.DTypeLike | None = None, device: DeviceSpec = None) -> Array: ...
@overload
def asarray(x: Operand, dtype: DTypeLike, device: DeviceSpec = None) -> Any: ...
def asarray(x: Operand, dtype: DTypeLike | None = None, device: DeviceSpec = None) -> object:
    """`x` as an Array on `device`: by default where it is, or else on the best device.

    NumPy data is copied. A `dtype` rounds once, to nearest.
    """
    if isinstance(x, Pair) and (dtype is None or element_type(dtype, x) == x.dtype):
        return x._from_words(asarray(x.hi, device=device), asarray(x.lo, device=device))
    if isinstance(x, Array) and (dtype is None or element_type(dtype, x) is x._type):
        return x if device is None else x.to_device(device)
    return _filled(None, x, dtype, device)


asarray.__module__ = "gpufma"  # which is what pickles name


def full(
    shape: ShapeLike, fill_value: Operand, dtype: DTypeLike | None = None, device: DeviceSpec = None
) -> Array:
    """An Array of `fill_value`, in that value's format unless `dtype` is given."""
    return _filled(shape, fill_value, dtype, device)


def zeros(shape: ShapeLike, dtype: DTypeLike = np.float64, device: DeviceSpec = None) -> Array:
    """An Array of +0."""
    return full(shape, 0, dtype, device)
