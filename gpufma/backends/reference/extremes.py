"""The greatest and least elements of NumPy arrays, found among their bits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpufma.backends.memory import View
from gpufma.backends.reference import evaluator
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.types import Format
from gpufma.ir.jobs import Extreme

_BOX = 1 << 19  # elements at a time, which bounds the temporaries


def _over_last_axes(job: Extreme, view: Bits, kept: int) -> Bits:
    axes, fmt = tuple(range(kept, view.ndim)), job.result
    if not isinstance(fmt, Format):
        return np.asarray(view.any(axes) if job.greatest else view.all(axes))
    # As integers, positive floats sort upwards and negative ones downwards.
    signed = view.view(view.dtype.str.replace("u", "i"))
    most_positive, most_negative = np.array(signed.max(axes)), np.array(view.max(axes))
    if job.greatest:
        found = np.where(most_positive >= 0, most_positive.view(fmt.bits), view.min(axes))
    else:
        found = np.where(most_negative >= fmt.sign, most_negative, view.min(axes))
    nan = (most_positive > fmt.infinity) | (most_negative > fmt.sign | fmt.infinity)
    return np.where(nan, fmt.nan, found)


def prepare(job: Extreme, like: View, kept: int) -> evaluator.HostRun:
    """The operand is read in the order of its memory."""
    order = blocks.memory_order(like.strides)
    back = np.argsort(order).tolist()

    def run(operands: Sequence[Bits], results: Sequence[Bits]) -> None:
        walked = operands[0].transpose(order)
        for box in blocks.boxes(walked.shape, _BOX):
            (part,) = evaluator.mapped(job.program, [walked[box]])
            found = _over_last_axes(job, part.transpose(back), kept)
            own = blocks.within(results[0], tuple(box[k] for k in back[:kept]))
            if any(box[k].start for k in back[kept:]):
                found = _over_last_axes(job, np.moveaxis(np.stack([own, found]), 0, -1), kept)
            own[...] = found

    return run
