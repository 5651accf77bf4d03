"""Rounds arrays of integers or of Python's numbers once, from their exact values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpufma.array.operands import EXACT_INTEGERS, fits_float64, python_number
from gpufma.core import blocks, scalars
from gpufma.core.types import FLOAT64, MASK, Format, Rounding, Type
from gpufma.ir.structure import PairType

BOX = 1 << 20  # elements


def _of_objects(array: Any, fmt: Format, mode: Rounding, words: int) -> list[Any]:
    """The rounded numbers, and if `words` is 2, what they leave."""
    numbers = list(map(python_number, array.ravel().tolist()))
    found = [[scalars.scalar_bits(number, fmt, mode) for number in numbers]]
    if words == 2:
        found.append([scalars.residual_bits(*pair, fmt) for pair in zip(numbers, found[0])])
    return [np.array(bits, fmt.bits).view(fmt.dtype).reshape(array.shape) for bits in found]


def _halves(integers: Any) -> list[Any]:
    """Two float64 arrays that add up to 64-bit integers; the first is 0 or the larger."""
    low = integers & 0xFFFFFFFF
    return [(integers - low).astype(np.float64), low.astype(np.float64)]


def _rounded_to_odd(integers: Any) -> Any:
    """As float64, with at least 42 bits, from which a narrower format rounds as from all 64."""
    odd = integers & ~integers.dtype.type(0x7FF) | (integers & 0x7FF) + 0x7FF & 0x800
    large = (integers > EXACT_INTEGERS) | (integers < -EXACT_INTEGERS)
    return np.where(large, odd, integers).astype(np.float64)


def as_floats(
    array: Any, target: Type | PairType, mode: Rounding, add: Callable[[Any, Any], Any]
) -> Any:
    """What converts to `target` as `array` should. `add` rounds in `mode`."""
    if target is MASK:
        return array != 0
    if array.dtype.kind != "O" and fits_float64(array):
        return array.astype(np.float64)
    if isinstance(target, PairType):
        words = (
            _of_objects(array, target.word, mode, 2) if array.dtype.kind == "O" else _halves(array)
        )
        return target.pair._normalised(words[0], words[1], "host")
    assert isinstance(target, Format)
    if array.dtype.kind == "O":
        return _of_objects(array, target, mode, 1)[0]
    return add(*_halves(array)) if target is FLOAT64 else _rounded_to_odd(array)


def boxes(shape: tuple[int, ...]) -> list[Any]:
    """Keys of parts whose temporaries take little memory."""
    return [(*box, ...) for box in blocks.boxes(shape, BOX)]
