"""`Array`: data on a device, or a view of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpufma.array import indexing
from gpufma.backends.memory import within
from gpufma.core import blocks
from gpufma.core.types import Shape, Type, type_of
from gpufma.interop import dlpack
from gpufma.ir.structure import InPlace
from gpufma.placement.device import HOST, Data, Device
from gpufma.placement.selection import get_device

_REPR_ELEMENTS = 1000
_BOX = 1 << 22  # elements that pass through the host at a time


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: Array, axis: Any = None, **options: Any) -> Any:
        from gpufma.array import reductions

        return getattr(reductions, name)(self, axis=axis, **options)

    return method


def allocate(shape: Shape, element: Type, device: Device) -> Array:
    return Array(device.empty(shape, element), element, device)


class Array(InPlace):
    """Make one with `asarray`, `empty`, `zeros` or `full`; `np.asarray(x)` downloads it.

    Calls on it return before the device has finished. Indexing and `.T` give views, as in NumPy.
    """

    __slots__ = ("__weakref__", "_data", "_is_scalar", "_type", "device")

    def __init__(self, data: Data, element: Type, device: Device, is_scalar: bool = False) -> None:
        self._data = data
        self._type = element
        self.device = device
        # Like NumPy's scalars, a single element that was taken by indexing is an immutable copy.
        self._is_scalar = is_scalar

    @staticmethod
    def from_buffer(buffer: Any, shape: Any, dtype: Any, device: Device | None = None) -> Array:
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
    def buffer(self) -> Any:
        """The `wgpu.GPUBuffer`, whose first `nbytes` are the elements in C order.

        From now on, each call on this Array is submitted at once, so in order with your own.
        """
        return self.device.share(self._data)

    @property
    def shape(self) -> Shape:
        return self._data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self._type.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("an Array is always copied on its way to NumPy")
        if dtype is None or np.dtype(dtype) == self.dtype:
            bits = np.empty(self.shape, self._type.bits)
            if bits.size:
                self.device.copy(self._data, bits)
            return bits.view(self.dtype)
        result = np.empty(self.shape, dtype)
        for box in blocks.boxes(self.shape, _BOX):
            blocks.within(result, box)[...] = np.asarray(self._view(within(self._data, box)))
        return result

    def __dlpack__(self, **options: Any) -> Any:
        """A copy on the host, also in bfloat16."""
        if options.get("copy") is False:
            raise BufferError("an Array is always copied on its way out")
        return dlpack.send(np.asarray(self), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU, 0

    def to_device(self, device: Device | str | int) -> Array:
        """This Array on `device`; no copy is made if it is there already."""
        target = get_device(device)
        if target is self.device:
            return self
        if target.memory is self.device.memory:
            return Array(self._data, self._type, target, self._is_scalar)
        moved = allocate(self.shape, self._type, target)
        self._copy_into(moved)
        return moved

    def _copy_into(self, target: Array) -> None:
        """The target has the same format and shape, or a broadcast one, and overlaps nothing."""
        if not target.size:
            return
        if target.device is HOST:
            self.device.copy(self._data, target._data)
        elif self.device is HOST or self.device.memory is target.device.memory:
            target.device.copy(self._data, target._data)
        else:
            whole = self._view(self._data.broadcast_to(target.shape))  # type: ignore[union-attr]
            for box in blocks.boxes(target.shape, _BOX):
                part = whole._view(within(whole._data, box)).to_device(HOST)
                target.device.copy(part._data, within(target._data, box))

    def _view(self, data: Data) -> Array:
        return Array(data, self._type, self.device)

    def copy(self) -> Array:
        """A contiguous copy."""
        result = allocate(self.shape, self._type, self.device)
        self._copy_into(result)
        return result

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        from gpufma.array.creation import asarray

        return asarray, (np.asarray(self), None, self.device)

    def reshape(self, *shape: Any) -> Array:
        """The same memory in another shape; as in NumPy, a copy where no strides can do that."""
        new_shape = indexing.stand_in(self.shape).reshape(*shape).shape
        data = None if self._is_scalar else indexing.reshaped(self._data, new_shape)
        return self.copy().reshape(new_shape) if data is None else self._view(data)

    @property
    def T(self) -> Array:
        return self._view(self._data.transpose(range(self.ndim)[::-1])) if self.ndim else self

    def astype(self, dtype: Any, *, rounding: str = "nearest_even") -> Any:
        from gpufma.array.operations import astype

        return astype(self, dtype, rounding=rounding)

    def __getitem__(self, key: Any) -> Array:
        view = self._view(indexing.select(self._data, key))
        is_scalar = not view.ndim and ... not in (key if isinstance(key, tuple) else (key,))
        if is_scalar or self._is_scalar:
            view = view.copy()
            view._is_scalar = is_scalar
        return view

    def __setitem__(self, key: Any, value: Any) -> None:
        from gpufma.array.creation import assign

        self._check_writable()
        assign(value, self._view(indexing.select(self._data, key)))

    def _is_mutable(self) -> bool:
        return not self._is_scalar

    def _check_writable(self) -> None:
        if self._is_scalar:
            raise ValueError(
                "this Array is a copy of one element, as in NumPy, so a write would not reach the "
                "original; write x[i] = v, or take the view x[i, ...]"
            )

    def __len__(self) -> int:
        return len(indexing.stand_in(self.shape))

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def item(self) -> Any:
        """The only element, as a Python float or bool."""
        if self.size != 1:
            raise TypeError(
                f"only an Array of one element is a number, not one of shape {self.shape}"
            )
        own = self.to_device(HOST)
        return np.asarray(own if self.dtype == bool else own.astype(np.float64)).item()

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __int__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                "the truth of an Array is ambiguous; use gpufma.any(x) or gpufma.all(x)"
            )
        return bool(self.item())

    def __repr__(self) -> str:
        if self.size <= _REPR_ELEMENTS:
            values = np.array2string(np.asarray(self), separator=", ", prefix="Array(")
        else:  # only the ends are downloaded
            places = np.transpose(
                np.unravel_index(np.r_[:3, self.size - 3 : self.size], self.shape)
            )
            edges = np.array([np.asarray(self[(*place, ...)]) for place in places])
            ends = (np.array2string(x, separator=", ")[1:-1] for x in (edges[:3], edges[3:]))
            values = f"[{', ..., '.join(ends)}]"
        return (
            f"Array({values}, shape={self.shape}, dtype={self.dtype}, device={self.device.name!r})"
        )

    def _operate(self, op: str, *operands: Any, out: Any = None) -> Any:
        from gpufma.array.operations import operate

        return operate(op, operands, out)

    sum, max, min, any, all = map(_reduction, ("sum", "max", "min", "any", "all"))
