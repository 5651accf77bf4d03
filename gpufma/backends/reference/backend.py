"""The back end that needs only NumPy: the oracle of the others, and the last resort."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from gpufma.backends.memory import View
from gpufma.backends.protocol import Run
from gpufma.backends.reference import evaluator, extremes, summing
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.types import Type
from gpufma.ir.jobs import Job, Map, Sum
from gpufma.ir.partials import Partial


class ReferenceBackend:
    """Its memory is NumPy's, so every operand is."""

    memory = "host"

    def __init__(self, integers_only: bool = False) -> None:
        """`integers_only` leaves the processor's floats out of maps, to check them against."""
        self._integers_only = integers_only

    def is_usable(self) -> bool:
        return True

    def binds(self, arrays: int) -> bool:
        return True

    def empty(self, shape: Shape, element: Type) -> Bits:
        return np.empty(shape, element.bits)

    def copy(self, source: View, target: View) -> None:
        cast(Bits, target)[...] = source

    def prepare(self, job: Job, operands: Sequence[View], results: Sequence[View]) -> Run:
        if isinstance(job, Map):
            return cast(Run, evaluator.prepare(job.program, results[0].size, self._integers_only))
        if isinstance(job, Sum):
            return cast(Run, summing.prepare(job, operands[0], results[0].ndim))
        return cast(Run, extremes.prepare(job, operands[0], results[0].ndim))

    def partial_sums(self, job: Sum, operands: Sequence[View], kept: int) -> Partial:
        return summing.partial_sums(job, cast("Sequence[Bits]", operands), kept)

    def synchronize(self) -> None:
        """Nothing outlasts the call that started it."""


REFERENCE = ReferenceBackend()
