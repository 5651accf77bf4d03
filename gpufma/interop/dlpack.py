"""DLPack with bfloat16, which NumPy neither reads nor writes: it crosses as uint16, relabelled."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from gpufma.core.binary import Bits
from gpufma.core.types import BFLOAT16, find_type

_UINT, _BFLOAT = 1, 4
# Where the tensor starts in each kind of capsule, and where its type code is in the tensor.
_TENSOR_OFFSET = {b"dltensor": 0, b"dltensor_versioned": 32}
_CODE_OFFSET = 20

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _type_code(capsule: object) -> ctypes.c_uint8:
    name = _capsule_name(capsule)
    return ctypes.c_uint8.from_address(
        _capsule_pointer(capsule, name) + _TENSOR_OFFSET[name] + _CODE_OFFSET
    )


class _Relabelled:
    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self.was_bfloat16 = False

    def __dlpack__(self, **options: object) -> Any:
        capsule = self._tensor.__dlpack__(**options)
        code = _type_code(capsule)
        self.was_bfloat16 = code.value == _BFLOAT
        if self.was_bfloat16:
            code.value = _UINT
        return capsule


def is_offered(value: object) -> bool:
    """Whether to read `value` this way. One with a NumPy dtype converts itself, from anywhere."""
    converts_itself = hasattr(value, "__array__") and isinstance(
        getattr(value, "dtype", None), np.dtype
    )
    return hasattr(value, "__dlpack__") and not converts_itself


def receive(tensor: object) -> Bits:
    if hasattr(tensor, "resolve_neg"):  # PyTorch exports a lazily negated tensor without its sign
        tensor = tensor.resolve_neg()
    relabelled = _Relabelled(tensor)
    try:
        array = np.from_dlpack(relabelled)
    except (BufferError, RuntimeError) as error:
        raise TypeError(
            f"cannot read this {type(tensor).__name__} ({error}); pass a plain tensor in the "
            "processor's memory, as from tensor.detach().cpu()"
        ) from error
    return array.view(BFLOAT16.dtype) if relabelled.was_bfloat16 else array


def send(array: Bits, **options: Any) -> object:
    if find_type(array.dtype) is not BFLOAT16:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _type_code(capsule).value = _BFLOAT
    return capsule
