"""The part of an Array that does no arithmetic: its memory, its views and its copies."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Self

import numpy as np
import numpy.typing as npt

from gpufma.array import indexing
from gpufma.array.plugins import DLPACK
from gpufma.backends.memory import View, layout, within
from gpufma.core import blocks
from gpufma.core.binary import Bits, DType
from gpufma.core.blocks import Shape
from gpufma.core.types import Type, type_of
from gpufma.ir.operators import InPlace
from gpufma.placement.device import HOST, Device, share_memory
from gpufma.placement.selection import get_device

_DLPACK_CPU = 1
_REPR_ELEMENTS = 1000
_BOX = 1 << 22  # elements that pass through the host at a time


class Handle(InPlace):
    """Every instance is an `Array`. Calls take their results' class from their operands."""

    __slots__ = ("__weakref__", "_data", "_is_scalar", "_type", "device")

    def __init__(self, data: View, element: Type, device: Device, is_scalar: bool = False) -> None:
        self._data = data
        self._type = element
        self.device = device
        # Like NumPy's scalars, a single element that was taken by indexing is an immutable copy.
        self._is_scalar = is_scalar

    @classmethod
    def _allocated(cls, shape: Shape, element: Type, device: Device) -> Self:
        return cls(device._backend.empty(shape, element), element, device)

    def _signature(self) -> Hashable:
        """All about it that a prepared call may depend on."""
        return self._type, self.device, layout(self._data)

    @property
    def shape(self) -> Shape:
        return self._data.shape

    @property
    def dtype(self) -> DType:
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

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Bits:
        if copy is False:
            raise ValueError("an Array is always copied on its way to NumPy")
        if dtype is None or np.dtype(dtype) == self.dtype:
            bits = np.empty(self.shape, self._type.bits)
            if bits.size:
                self.device._backend.copy(self._data, bits)
            return bits.view(self.dtype)
        result = np.empty(self.shape, dtype)
        for box in blocks.boxes(self.shape, _BOX):
            blocks.within(result, box)[...] = np.asarray(self._view(within(self._data, box)))
        return result

    def __dlpack__(self, **options: object) -> object:
        """A copy on the host, also in bfloat16."""
        if options.get("copy") is False:
            raise BufferError("an Array is always copied on its way out")
        return DLPACK.loaded.send(np.asarray(self), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def to_device(self, device: Device | str | int) -> Self:
        """This Array on `device`; no copy is made if it is there already."""
        target = get_device(device)
        if target is self.device:
            return self
        if share_memory(target, self.device):
            return type(self)(self._data, self._type, target, self._is_scalar)
        moved = self._allocated(self.shape, self._type, target)
        self._copy_into(moved)
        return moved

    def _copy_into(self, target: Handle) -> None:
        """The target has the same format and shape, or a broadcast one, and overlaps nothing."""
        if not target.size:
            return
        if target.device is HOST:
            self.device._backend.copy(self._data, target._data)
        elif self.device is HOST or share_memory(self.device, target.device):
            target.device._backend.copy(self._data, target._data)
        else:
            whole = self._view(self._data.broadcast_to(target.shape))  # type: ignore[union-attr]
            for box in blocks.boxes(target.shape, _BOX):
                part = whole._view(within(whole._data, box)).to_device(HOST)
                target.device._backend.copy(part._data, within(target._data, box))

    def _view(self, data: View) -> Self:
        return type(self)(data, self._type, self.device)

    def copy(self) -> Self:
        """A contiguous copy."""
        result = self._allocated(self.shape, self._type, self.device)
        self._copy_into(result)
        return result

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        """The same memory in another shape; as in NumPy, a copy where no strides can do that."""
        new_shape = indexing.stand_in(self.shape).reshape(*shape).shape  # type: ignore[arg-type]
        data = None if self._is_scalar else indexing.reshaped(self._data, new_shape)
        return self.copy().reshape(new_shape) if data is None else self._view(data)

    def view(self, dtype: npt.DTypeLike) -> Self:
        """The same memory as another type. As in NumPy, another width changes the last axis."""
        element = type_of(dtype)
        data = indexing.retyped(self._data, element)
        return type(self)(data, element, self.device, self._is_scalar)

    @property
    def T(self) -> Self:
        return self._view(self._data.transpose(range(self.ndim)[::-1])) if self.ndim else self

    @property
    def mT(self) -> Self:
        if self.ndim < 2:
            raise ValueError(f"mT needs at least two axes, not shape {self.shape}")
        return self._view(
            self._data.transpose([*range(self.ndim - 2), self.ndim - 1, self.ndim - 2])
        )

    def __getitem__(self, key: object) -> Self:
        view = self._view(indexing.select(self._data, key))
        is_scalar = not view.ndim and ... not in (key if isinstance(key, tuple) else (key,))
        if is_scalar or self._is_scalar:
            view = view.copy()
            view._is_scalar = is_scalar
        return view

    def _is_mutable(self) -> bool:
        return not self._is_scalar

    def _check_writable(self) -> None:
        if self._is_scalar:
            raise ValueError(
                "this Array is a copy of one element, as in NumPy, so a write would not reach the "
                "original; write x[i] = v, or take the view x[i, ...]"
            )
        strides = self._data.strides
        if 0 in strides and self.size and any(n > 1 and not s for n, s in zip(self.shape, strides)):
            raise ValueError("this Array is broadcast, so it is read-only; write to a .copy()")

    def __len__(self) -> int:
        return len(indexing.stand_in(self.shape))

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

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
