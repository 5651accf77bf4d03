"""What the front end asks of a back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from gpufma.backends.memory import View
from gpufma.core.blocks import Shape
from gpufma.core.types import Type
from gpufma.ir.jobs import Job, Sum
from gpufma.ir.partials import Partial

# Runs a job on its operands, and fills its results.
Run: TypeAlias = Callable[[Sequence[View], Sequence[View]], None]


class Backend(Protocol):
    """Any operand or result may be NumPy's, or lie in the back end's own memory."""

    @property
    def memory(self) -> object:
        """Back ends with the same memory share their arrays."""

    @property
    def table_bytes(self) -> int:
        """The most that a table may take."""

    def is_usable(self) -> bool:
        """Whether it opens, and has not been lost."""

    def binds(self, arrays: int) -> bool:
        """Whether a job with so many operands and results is sure to fit."""

    def empty(self, shape: Shape, element: Type) -> View: ...

    def copy(self, source: View, target: View) -> None:
        """`source` broadcasts to `target`, which it does not overlap and which is not empty."""

    def prepare(self, job: Job, operands: Sequence[View], results: Sequence[View]) -> Run:
        """Work out what does not depend on the data, and keep none of it.

        The run serves all operands and results that agree with these in `memory.layout`, and in
        `memory.sharing`. It compiles and checks the job's code before it first uses it.
        """

    def partial_sums(
        self, job: Sum, operands: Sequence[View], kept: int, may_err: bool = False
    ) -> Partial:
        """The sums without their rounding, for results of `kept` axes.

        If they `may_err`, a back end may save time, and state their errors.
        """

    def synchronize(self) -> None:
        """Wait for all work. RuntimeError if any was lost."""


def run(backend: Backend, job: Job, operands: Sequence[View], results: Sequence[View]) -> None:
    """For a job that runs once."""
    backend.prepare(job, operands, results)(operands, results)
