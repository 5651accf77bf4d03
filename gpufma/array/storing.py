"""Writes values into Arrays, with one rounding at most."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpufma.array import casting
from gpufma.array.handle import Handle
from gpufma.array.operands import require_to_fit, to_numpy, unrounded
from gpufma.backends.memory import coincide, overlap
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape, broadcasts_to
from gpufma.core.scalars import Number
from gpufma.core.types import MASK, IntegerType, Type, as_bits, find_type, widens
from gpufma.ir.pairs import Pair, element_type
from gpufma.ir.trees import leaves, rebuild
from gpufma.ir.values import is_weak
from gpufma.placement.device import HOST


def as_operand(x: object) -> object:
    return x if isinstance(x, Pair | Handle) or is_weak(x) else unrounded(x)


def shape_of(x: object) -> Shape:
    return getattr(x, "shape", ())


def _copy(source: Handle, target: Handle) -> None:
    if not coincide(source._data, target._data):
        (source.copy() if overlap(source._data, target._data) else source)._copy_into(target)


def _host_bits(x: object, element: Type) -> Bits | None:
    """Where no conversion is left to do."""
    if isinstance(x, np.ndarray):
        return as_bits(x, element) if find_type(x.dtype) is element else None
    if isinstance(x, Number) and element is not MASK:
        return np.array(element.bits_of(x), element.bits)
    return None


def store(x: Any, target: Handle | Pair) -> None:
    """Round an operand once into an Array or a pair of them. The host's data is converted there."""
    given, shape = shape_of(x), target.shape
    # NumPy allows leading axes of length 1 in an assignment.
    extra = max(len(given) - len(shape), 0)
    if given[:extra] != (1,) * extra or not broadcasts_to(given[extra:], shape):
        raise ValueError(f"cannot assign shape {given} to shape {shape}")
    x = x[(0,) * extra + (...,)] if extra else x
    if isinstance(x, Handle) and isinstance(target, Handle) and x._type is target._type:
        _copy(x, target)
    elif isinstance(leaves(x)[0], Handle):
        casting.astype(x, target.dtype, out=target, device=leaves(target)[0].device)
    elif isinstance(target, Handle) and (bits := _host_bits(x, target._type)) is not None:
        _copy(type(target)(bits, target._type, HOST), target)
    else:
        whole = math.prod(given) <= casting.BOX
        for key in [...] if whole else casting.boxes(shape):
            part = x if whole else rebuild(x, (np.broadcast_to(w, shape)[key] for w in leaves(x)))
            converted = casting.astype(part, target.dtype, device=HOST)
            for word, place in zip(leaves(converted), leaves(target)):
                store(np.asarray(word), place[key])


def assign(value: object, target: Handle) -> None:
    """`target[...] = value`. Python numbers round to a format; arrays only widen."""
    is_python = is_weak(value) or isinstance(value, list | tuple)
    numbers = (
        np.array(value, object).flat if is_python and isinstance(target._type, IntegerType) else ()
    )
    if not all(isinstance(x, int | np.integer) for x in numbers):
        raise TypeError(
            f"assigning a float to {target.dtype} would truncate silently; "
            f"write gpufma.astype(value, '{target.dtype}')"
        )
    if not is_weak(value) and (not isinstance(value, list | tuple) or target._type is MASK):
        value = value if isinstance(value, Handle | Pair) else to_numpy(value)
        source = element_type(value.dtype)
        if not (isinstance(source, Type) and widens(source, target._type)):
            raise TypeError(
                f"assigning {value.dtype} to {target.dtype} would round silently; "
                f"write gpufma.astype(value, '{target.dtype}')"
            )
    require_to_fit(value, operand := as_operand(value), target._type)
    store(operand, target)
