"""The greatest and least elements of NumPy arrays, found among their bits; and integer sums."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpufma.backends.memory import View
from gpufma.backends.reference import evaluator
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.types import MASK, Format
from gpufma.ir.jobs import Aggregate

_BOX = 1 << 19  # elements at a time, which bounds the temporaries


_OF_INTEGERS: dict[str, np.ufunc] = {"max": np.maximum, "min": np.minimum, "add": np.add}


def _over_last_axes(job: Aggregate, view: Bits, kept: int) -> Bits:
    axes, fmt = tuple(range(kept, view.ndim)), job.result
    if fmt is MASK:
        return np.asarray(view.any(axes) if job.how == "max" else view.all(axes))
    if not isinstance(fmt, Format):
        numbers = view.view(fmt.dtype if view.dtype.isnative else fmt.dtype.newbyteorder())
        return np.asarray(_OF_INTEGERS[job.how].reduce(numbers, axes, fmt.dtype)).view(fmt.bits)
    # As integers, positive floats sort upwards and negative ones downwards.
    signed = view.view(view.dtype.str.replace("u", "i"))
    most_positive, most_negative = np.array(signed.max(axes)), np.array(view.max(axes))
    if job.how == "max":
        found = np.where(most_positive >= 0, most_positive.view(fmt.bits), view.min(axes))
    else:
        found = np.where(most_negative >= fmt.sign, most_negative, view.min(axes))
    nan = (most_positive > fmt.infinity) | (most_negative > fmt.sign | fmt.infinity)
    return np.where(nan, fmt.nan, found)


def prepare(job: Aggregate, like: View, kept: int) -> evaluator.HostRun:
    """The operands are read in the order of the first one's memory."""
    order = blocks.memory_order(like.strides)
    back = np.argsort(order).tolist()

    def run(operands: Sequence[Bits], results: Sequence[Bits]) -> None:
        walked = [x.transpose(order) for x in operands]
        for box in blocks.boxes(walked[0].shape, _BOX):
            (part,) = evaluator.mapped(job.program, [x[box] for x in walked])
            found = _over_last_axes(job, part.transpose(back), kept)
            own = blocks.within(results[0], tuple(box[k] for k in back[:kept]))
            if any(box[k].start for k in back[kept:]):
                found = _over_last_axes(job, np.moveaxis(np.stack([own, found]), 0, -1), kept)
            own[...] = found

    return run
