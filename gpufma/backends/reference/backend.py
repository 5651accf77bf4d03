"""The back end that needs only NumPy: the oracle of the others, and the last resort."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from gpufma.backends.fusing import Fusion, Tiling
from gpufma.backends.memory import View
from gpufma.backends.protocol import Run
from gpufma.backends.reference import aggregates, evaluator, groups, summing
from gpufma.backends.reference.rounding import round_partial
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.types import Type
from gpufma.ir.jobs import Binned, Fused, Job, Map, Scan, Segmented, Sum
from gpufma.ir.partials import Partial, concatenated


class ReferenceBackend:
    """Its memory is NumPy's, so every operand is."""

    memory = "host"
    table_bytes = sys.maxsize
    tiling = Tiling(1 << 22, 1 << 22, round_partial)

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
            return cast(Run, evaluator.prepare(job.program))
        if isinstance(job, Sum):
            return cast(Run, partial(summing.run, job))
        if isinstance(job, Fused):
            return Fusion(self, job, results[0].ndim, self.tiling)
        if isinstance(job, Scan):
            return cast(Run, partial(groups.scan, job))
        if isinstance(job, Segmented):
            return cast(Run, partial(groups.segmented, job))
        if isinstance(job, Binned):
            return cast(Run, partial(groups.binned, job))
        return cast(Run, aggregates.prepare(job, operands[0], results[0].ndim))

    def partial_sums(
        self, job: Sum, operands: Sequence[View], kept: int, may_err: bool = False
    ) -> Partial:
        boxes = summing.partials(job, cast("Sequence[Bits]", operands), kept)
        return concatenated([sums for _, sums in boxes])

    def synchronize(self) -> None:
        """Nothing outlasts the call that started it."""


REFERENCE = ReferenceBackend()
