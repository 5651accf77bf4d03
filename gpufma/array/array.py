"""`Array`: contiguous data on a device."""

from __future__ import annotations

import dis
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpufma.array import dlpack, indexing
from gpufma.blocks import Selection
from gpufma.device import HOST, Data, Device
from gpufma.formats import Shape, Type, type_of
from gpufma.program.structure import Operators
from gpufma.selection import get_device

_REPR_ELEMENTS = 1000


def updates_in_place(array: Any) -> bool:
    """Whether the in-place operator that calls this should write into `array`.

    `x[i] += v` updates the read-only copy `x[i]`, then assigns it to `x[i]`. Only what follows in
    the caller tells that from `y += v` on a named copy, where the write would be lost.
    """
    if not getattr(array, "read_only", False):
        return True
    frame = sys._getframe(2)
    following = (i for i in dis.get_instructions(frame.f_code) if i.offset > frame.f_lasti)
    store = next((i.opname for i in following if i.opname != "SWAP"), "")
    return store not in ("STORE_SUBSCR", "STORE_SLICE")


def _in_place(op: str) -> Callable[[Array, Any], Any]:
    def method(self: Array, other: Any) -> Any:
        return self._operate(op, self, other, out=self if updates_in_place(self) else None)

    return method


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: Array, axis: Any = None, **options: Any) -> Any:
        from gpufma.array import reductions

        return getattr(reductions, name)(self, axis=axis, **options)

    return method


class Array(Operators):
    """Make one with `asarray`, `empty`, `zeros` or `full`; `np.asarray(x)` downloads it.

    Calls on it return before the device has finished. Indexing and `.T` give read-only copies.
    """

    __slots__ = ("__weakref__", "data", "device", "read_only", "type")

    def __init__(self, data: Data, element: Type, device: Device, read_only: bool = False) -> None:
        self.data = data
        self.type = element
        self.device = device
        self.read_only = read_only

    @staticmethod
    def allocate(shape: Shape, element: Type, device: Device) -> Array:
        return Array(device.empty(shape, element), element, device)

    @staticmethod
    def from_buffer(buffer: Any, shape: Any, dtype: Any, device: Device | None = None) -> Array:
        """The start of a `wgpu.GPUBuffer` with STORAGE usage, as an Array. Nothing is copied.

        `device` is only needed to choose a variant; it must be on the buffer's `GPUDevice`.
        """
        from gpufma.runtime.adapters import wrap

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
        return self.device.share(self.data)

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.type.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("an Array is always copied on its way to NumPy")
        if dtype is not None and np.dtype(dtype) != self.dtype:
            return np.asarray(self).astype(dtype)
        bits = np.empty(self.shape, self.type.bits)
        self.device.download(self.data, bits)
        return bits.view(self.dtype)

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
            return Array(self.data, self.type, target, self.read_only)
        moved = Array.allocate(self.shape, self.type, target)
        if target is HOST:
            self.device.download(self.data, moved.data)  # type: ignore[arg-type]
        else:
            target.upload(self.to_device(HOST).data, moved.data)  # type: ignore[arg-type]
        return moved

    def gather(self, selection: Selection, read_only: bool = True) -> Array:
        result = Array.allocate(selection.shape, self.type, self.device)
        if result.size:
            self.device.copy(self.data, selection, result.data, Selection.whole(result.shape))
        result.read_only = read_only
        return result

    def copy(self) -> Array:
        """A writable copy."""
        return self.gather(Selection.whole(self.shape), read_only=False)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        from gpufma.array.creation import asarray

        return asarray, (np.asarray(self), None, self.device)

    def reshape(self, *shape: Any) -> Array:
        """The same memory in another shape."""
        new_shape = indexing.stand_in(self.shape).reshape(*shape).shape
        return Array(self.data.reshape(new_shape), self.type, self.device, self.read_only)

    @property
    def T(self) -> Array:
        return self.gather(Selection.whole(self.shape).transposed(range(self.ndim)[::-1]))

    def astype(self, dtype: Any, *, rounding: str = "nearest_even") -> Any:
        from gpufma.array.operations import astype

        return astype(self, dtype, rounding=rounding)

    def __getitem__(self, key: Any) -> Array:
        return self.gather(indexing.select(self.shape, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        from gpufma.array.creation import assignable

        self.check_writable()
        place = indexing.select(self.shape, key)
        source = assignable(value, self)
        shape = source.shape
        while len(shape) > len(place.shape) and shape[0] == 1:
            shape = shape[1:]
        try:
            np.broadcast_to(indexing.stand_in(shape), place.shape)
        except ValueError:
            raise ValueError(f"cannot assign shape {source.shape} to shape {place.shape}") from None
        if math.prod(place.shape):
            self.device.copy(source.data, Selection.whole(shape, place.shape), self.data, place)

    def check_writable(self) -> None:
        if self.read_only:
            raise ValueError(
                "this Array is a read-only copy made by indexing or .T, so a write would not reach "
                "the original; write x[i] = v on the original, or take .copy() first"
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
            flat = self.reshape(-1)
            ends = (
                np.array2string(np.asarray(x), separator=", ")[1:-1] for x in (flat[:3], flat[-3:])
            )
            values = f"[{', ..., '.join(ends)}]"
        return (
            f"Array({values}, shape={self.shape}, dtype={self.dtype}, device={self.device.name!r})"
        )

    def _operate(self, op: str, *operands: Any, out: Any = None) -> Any:
        from gpufma.array.operations import operate

        return operate(op, operands, out)

    __iadd__, __isub__ = _in_place("add"), _in_place("subtract")
    __imul__, __itruediv__ = _in_place("multiply"), _in_place("divide")
    __iand__, __ior__, __ixor__ = _in_place("and"), _in_place("or"), _in_place("xor")

    sum, max, min, any, all = map(_reduction, ("sum", "max", "min", "any", "all"))

    def __ipow__(self, exponent: Any) -> Array:
        self[...] = self**exponent
        return self
