"""`out=`: checks the arrays that a call writes, and keeps them from spoiling what it reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gpufma.array.handle import Handle
from gpufma.array.operands import refuse_masked
from gpufma.backends.memory import Resident, View, coincide, overlap
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape, broadcasts_to
from gpufma.core.types import Type, find_type
from gpufma.ir.pairs import Pair
from gpufma.ir.program import Program
from gpufma.ir.trees import children
from gpufma.placement.device import HOST, Device

Target: TypeAlias = Handle | Bits


def targets_of(out: object, result: object) -> list[Target]:
    """The arrays of `out`, one for each leaf of `result`, checked against its type."""
    if isinstance(out, tuple) and len(out) == 1 and not isinstance(result, tuple | list):
        (out,) = out
    if not isinstance(result, Type):
        parts, given, is_pair = children(result) or (), children(out), isinstance(result, Pair)
        if given is None or len(given) != len(parts) or isinstance(out, Pair) != is_pair:
            wanted = type(result).__name__ if is_pair else f"tuple of {len(parts)} arrays"
            raise TypeError(f"out must be a {wanted}, like the result")
        return [target for pair in zip(given, parts) for target in targets_of(*pair)]
    if isinstance(out, Handle):
        out._check_writable()
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or an Array, not {type(out).__name__}")
    elif not out.flags.writeable:
        raise ValueError("out is read-only; pass a writable array")
    else:
        refuse_masked(out)
    if find_type(out.dtype) is not result:
        raise TypeError(
            f"out is {out.dtype}, but the result is {result.dtype}, and could round twice; "
            f"pass an out of {result.dtype}, or convert the operands with gpufma.astype"
        )
    return [out]


def common_shape(targets: Sequence[Target], wanted: Shape) -> Shape:
    """The one shape of `targets`, to which `wanted` must broadcast."""
    shape = targets[0].shape
    if any(t.shape != shape for t in targets) or not broadcasts_to(wanted, shape):
        shapes = ", ".join(str(target.shape) for target in targets)
        raise ValueError(f"out has shape {shapes}, but the result has shape {wanted}")
    return shape


def protect(program: Program, inputs: list[View], outputs: Sequence[View], device: Device) -> bool:
    """Copy each input that could be overwritten before it is read, and say whether any was."""
    copied = False
    for j, output in enumerate(outputs):
        if j and any(overlap(output, earlier) for earlier in outputs[:j]):
            raise ValueError("two arrays of out overlap; give each result its own")
        for k, x in enumerate(inputs):
            if x is output and k not in program.tables:
                continue
            if overlap(x, output) and (k in program.tables or not coincide(x, output)):
                backend = (device if isinstance(x, Resident) else HOST)._backend
                inputs[k], copied = backend.empty(x.shape, program.input_types[k]), True
                backend.copy(x, inputs[k])
    return copied
