"""`where=`: only the elements under a mask count."""

from __future__ import annotations

from functools import partial

import numpy as np

from gpufma.array import reducing
from gpufma.array.fused import Options
from gpufma.array.handle import Handle
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import Shaped, as_array
from gpufma.array.operations import where
from gpufma.backends.memory import arranged
from gpufma.core.blocks import Shape, broadcasts_to
from gpufma.core.rounding import Rounding
from gpufma.core.types import Format
from gpufma.ir.trees import leaves
from gpufma.ir.values import Value
from gpufma.placement.selection import DeviceSpec


def checked_mask(given: object, shape: Shape) -> Shaped:
    """As a mask of that shape."""
    mask = as_array(given)
    if mask.dtype != bool:
        raise TypeError(f"where= must be a mask, such as x > 0, not {mask.dtype}")
    if not broadcasts_to(mask.shape, shape):
        raise ValueError(
            f"where= has shape {mask.shape}, which does not broadcast to shape {shape}"
        )
    widen = partial(np.broadcast_to, shape=shape)
    return mask._view(arranged(mask._data, widen)) if isinstance(mask, Handle) else widen(mask)


def or_neutral(x: Value, mask: Value, mode: Rounding) -> Value:
    """With the zero that changes no sum in place of what is left out."""
    is_float = isinstance(leaves(x)[0].type, Format)
    return where(mask, x, -0.0 if is_float and mode != Rounding.DOWN else 0)


masked = BuiltIn(or_neutral, "mode")


def summed(x: Shaped, mask: Shaped, options: Options, device: DeviceSpec) -> object:
    """The sum of no terms is +0, which those zeros would not give."""
    total = masked._reduced([x, mask, options.rounding], {}, device, options)
    has_terms = reducing.aggregate("any", mask, device, "max", options.axis, options.keepdims)
    return where(has_terms, total, 0, device=device)
