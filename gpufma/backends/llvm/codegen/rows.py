"""What the code of a reduction knows about its operands. Each result has a row of terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpufma.backends.llvm.codegen import statements
from gpufma.backends.llvm.codegen.emitter import Function, Register, Term
from gpufma.backends.llvm.codegen.walks import Shared, Walk, data
from gpufma.ir.jobs import Reduction

_PAGE = 4096
BLOCK = 512  # the most terms of a row, or rows, that are brought side by side at a time


class RowPlan(NamedTuple):
    """The first words of a plan. For each operand, and then for the result, two walks follow: one
    over its rows, and one over the terms of a row.
    """

    across: int  # whether the lanes of a vector belong to different rows
    doubts: int  # the bytes at the start of scratch memory that say which rows are in doubt
    room: int  # the bytes after those for each operand and the result
    walk_bytes: int


class Rows:
    """The arrays are the operands, the result, and the scratch memory."""

    def __init__(self, job: Reduction, shared: Shared, plan: Register, arrays: Register) -> None:
        self._job, self._shared, self._plan, self._arrays = job, shared, plan, arrays
        self._code, self._result = plan.code, len(job.operands)

    def field(self, name: str) -> Register:
        return self._plan.word(RowPlan._fields.index(name)).load()

    def doubts(self) -> Register:
        return data(self._arrays, self._result + 1)

    def _walk(self, k: int, of_terms: bool) -> Register:
        walk_bytes = self.field("walk_bytes")
        return self._plan.word(len(RowPlan._fields)) + walk_bytes * (2 * k + of_terms)

    def room(self, k: int) -> Register:
        """After that of the result comes the rest of the scratch memory."""
        aligned = self.doubts() + self.field("doubts") + 63 & -64
        return aligned + self.field("room") * k

    def fetch(
        self, k: int, along: bool, at: Term, start: Term, count: Term, lanes: int
    ) -> Register:
        """The address of some terms of row `at`; or if not `along`, of term `at` of some rows."""
        walk, base = self._walk(k, along), self.base(k, at, not along)
        return self._code.call(self._shared.fetch, walk, base, start, count, lanes, self.room(k))

    def base(self, k: int, at: Term, of_terms: bool = False) -> Register:
        """The address of the first term of a row; or else of a term of the first row."""
        return data(self._arrays, k) + self._code.call(
            self._shared.locate, self._walk(k, of_terms), at
        )

    def term_stride(self, k: int) -> Register:
        """In bytes, where a row has one axis."""
        return self._walk(k, True).word(Walk.STRIDE).load()

    def _move_results(self, first: Register, count: Term, outward: bool) -> Register:
        k = self._result
        walk, base, room = self._walk(k, False), data(self._arrays, k), self.room(k)
        self._code.call(self._shared.copy, walk, base, first, count, room, int(outward))
        return room

    def deliver(self, first: Register, count: Term) -> None:
        """Move the results of some rows from their room to their places."""
        self._move_results(first, count, True)

    def recalled(self, first: Register, count: Term) -> Register:
        """Bring them back to their room."""
        return self._move_results(first, count, False)


def factors(
    code: Function, job: Reduction, addresses: Sequence[Register], i: Register, lanes: int
) -> list[Register]:
    """The outputs of the job's program, for a vector of elements from `i` on."""
    inputs = []
    for address, element in zip(addresses, job.program.input_types):
        place = address + i * element.itemsize
        (place + _PAGE).prefetch()  # the processor's own prefetching stops at the end of each page
        inputs.append(statements.load(place, element, lanes))
    return applied(code, job, inputs, lanes)


def one_term(code: Function, job: Reduction, address: Register, i: Term) -> list[Register]:
    """As `factors` for element `i` of the only operand, which is too little to prefetch for."""
    (element,) = job.operands
    return applied(code, job, [statements.load(address + i * element.itemsize, element, 1)], 1)


def applied(
    code: Function, job: Reduction, inputs: Sequence[Register], lanes: int
) -> list[Register]:
    mode, outputs = code.mode, statements.applied(code, job.program, inputs, lanes)
    code.round(mode)
    return outputs
