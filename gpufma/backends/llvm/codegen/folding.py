"""Drives a fold over rows of any layout.

States lie in memory, a vector of lanes at a time. Across rows, each row has one lane. Along a row,
a few vectors take turns, and are then merged into one lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpufma.backends.llvm.codegen import statements
from gpufma.backends.llvm.codegen.emitter import WORD, Function, Module, Register, Term
from gpufma.backends.llvm.codegen.folds import AggregateFold, Fold, RoughFold, State, SumFold
from gpufma.backends.llvm.codegen.rows import BLOCK, Rows, factors
from gpufma.backends.llvm.codegen.walks import Shared, entry_point
from gpufma.ir.jobs import Reduction, Sum

TURNS = 4  # vectors of states along a row, which hide the latency of an addition
STATE_BYTES = 40  # the most for one lane
MAX_LANES = 64
IN_DOUBT = -1  # the bits of a sum that is not settled yet; no result is that NaN
TURNS_BYTES = TURNS * 8 * STATE_BYTES


class FoldForm(NamedTuple):
    job: Reduction
    levels: int = 0  # of a sum
    is_rough: bool = False  # with two levels


class Folding:
    """The parts that every driver of a fold has."""

    def __init__(self, module: Module, form: FoldForm, shared: Shared) -> None:
        job, has_fma = form.job, module.processor.has_fma
        self._module, self._job, self._shared = module, job, shared
        self.fold: Fold
        if isinstance(job, Sum):
            self.fold = (
                RoughFold(job, has_fma) if form.is_rough else SumFold(job, form.levels, has_fma)
            )
        else:
            self.fold = AggregateFold(job)
        widest = max(self.fold.itemsize, *(element.itemsize for element in job.operands))
        self.lanes = module.processor.vector_bytes // widest
        self.take = self._write_take()
        self.along = self._write_along()
        self.conclude = self._write_conclude()

    def empty(self, code: Function) -> State:
        return self.fold.empty(code, self.lanes)

    def _places(self, states: Register, lane: Term) -> list[Register]:
        """Of each part of the vector of states that starts at `lane`."""
        parts, size = len(self.empty(states.code)), self.fold.itemsize
        return [states + lane * (parts * size) + k * self.lanes * size for k in range(parts)]

    def load(self, states: Register, lane: Term) -> State:
        return [x.load(y.kind) for x, y in zip(self._places(states, lane), self.empty(states.code))]

    def store(self, states: Register, lane: Term, state: State) -> None:
        for place, part in zip(self._places(states, lane), state):
            place.store(part)

    def put(self, states: Register, lane: Register, state: State) -> None:
        """Set the state of one lane to the first lane of `state`."""
        for place, part in zip(self._places(states, lane & -self.lanes), state):
            (place + (lane & self.lanes - 1) * self.fold.itemsize).store(part.lane(0))

    def clear(self, states: Register, count: Term) -> None:
        code = states.code
        code.loop(0, count, lambda i: self.store(states, i, self.empty(code)), step=self.lanes)

    def rows(self, plan: Register, arrays: Register) -> Rows:
        return Rows(self._job, self._shared, plan, arrays)

    def scratch(self, plan: Register, arrays: Register) -> tuple[Register, Register]:
        """The states of a block of rows, and the bytes of doubt."""
        rows = self.rows(plan, arrays)
        return rows.room(len(self._job.operands) + 1) + TURNS_BYTES, rows.doubts()

    def _write_take(self) -> Function:
        """`take(states, wrap, count, *addresses)` adds element i to the state in lane i & wrap."""
        code, lanes = Function(self._module, "take", [WORD] * (3 + self._job.varying)), self.lanes
        states, wrap, count, *addresses = code.parameters

        def add(i: Register, present: Register | None = None) -> None:
            values = factors(code, self._job, addresses, i, lanes)
            state = self.fold.added(self.load(states, i & wrap), values, present)
            self.store(states, i & wrap, state)

        whole = count & -lanes
        code.loop(0, whole, add, step=lanes)
        with code.when(whole < count):
            add(whole, code.lane_numbers(lanes) < (count - whole).splat(lanes))
        return code.finish()

    def _write_along(self) -> Function:
        """`along(plan, arrays, row, begin, end, states, lane)` sets a lane's state to that of some
        terms of a row.
        """
        code, lanes, fold = Function(self._module, "fold_row", [WORD] * 7), self.lanes, self.fold
        plan, arrays, row, begin, end, states, lane = code.parameters
        rows, varying = self.rows(plan, arrays), range(self._job.varying)
        turns = rows.room(len(self._job.operands) + 1)

        def block(start: Register) -> None:
            size = (end - start).min(BLOCK)
            addresses = [rows.fetch(k, True, row, start, size, lanes) for k in varying]
            code.call(self.take, turns, TURNS * lanes - 1, size, *addresses)

        def halved(width: Register) -> Sequence[Register]:
            def merge(i: Register) -> None:
                # Below a whole vector, the other half lies further on in the same one.
                shifted = turns + (width & lanes - 1) * fold.itemsize
                other = self.load(shifted, i + (width & -lanes))
                self.store(turns, i, fold.merged(self.load(turns, i), other))

            code.loop(0, width, merge, step=lanes)
            return [width >> 1]

        self.clear(turns, TURNS * lanes)
        code.loop(begin, end, block, step=BLOCK)
        code.repeat([row.like(TURNS * lanes // 2)], lambda width: width > 0, halved)
        self.put(states, lane, self.load(turns, 0))
        return code.finish()

    def write_accumulate(self) -> Function:
        """`accumulate(plan, arrays, first, count, begin, end, states)` sets the states of at most
        BLOCK rows to those of the terms from `begin` to `end`.
        """
        code, lanes = Function(self._module, "fold_terms", [WORD] * 7), self.lanes
        plan, arrays, first, count, begin, end, states = code.parameters
        rows, varying = self.rows(plan, arrays), range(self._job.varying)

        def across(term: Register) -> None:
            addresses = [rows.fetch(k, False, term, first, count, lanes) for k in varying]
            code.call(self.take, states, -1, count, *addresses)

        def along(row: Register) -> None:
            code.call(self.along, plan, arrays, first + row, begin, end, states, row)

        self.clear(states, count)
        is_across = rows.field("across").differs(0) & (count > 1)
        with code.when(is_across):
            code.loop(begin, end, across)
        with code.when(~is_across):
            code.loop(0, count, along)
        return code.finish()

    def _write_conclude(self) -> Function:
        """`conclude(plan, arrays, first, count, states, parts, doubts)` merges `parts` blocks of
        states, and writes the rows' results and a byte of doubt for each. It gives 1 if any is set.
        """
        code = Function(self._module, "fold_results", [WORD] * 7)
        lanes = self.lanes
        job = self._job
        plan, arrays, first, count, states, parts, doubts = code.parameters
        rows = self.rows(plan, arrays)
        addends = [
            (rows.fetch(k, False, 0, first, count, lanes), job.operands[k])
            for k in range(job.varying, len(job.operands))
        ]

        def vector(i: Register, any_doubt: Register) -> Sequence[Register]:
            def merge(part: Register, *state: Register) -> State:
                return self.fold.merged(state, self.load(states + part * (BLOCK * STATE_BYTES), i))

            state = code.loop(1, parts, merge, self.load(states, i))
            values = [statements.load(x + i * t.itemsize, t, lanes) for x, t in addends]
            bits, doubtful = self.fold.result(state, values)
            doubtful &= code.lane_numbers(lanes) < (count - i).splat(lanes)
            marked = doubtful.choose(bits.like(IN_DOUBT), bits) if isinstance(job, Sum) else bits
            statements.store(rows.room(len(job.operands)) + i * job.result.itemsize, marked)
            statements.store(doubts + i, doubtful)
            return [any_doubt | doubtful.any().resized(64)]

        (any_doubt,) = code.loop(0, count, vector, [count.like(0)], step=lanes)
        rows.deliver(first, count)
        return code.finish(any_doubt)


def write_fold(module: Module, form: FoldForm, shared: Shared) -> None:
    """After the operands' rooms, scratch memory holds the states of one row's turns, and then
    those of a block of rows.

    `whole(plan, arrays, first, count, length, chosen)` does whole rows: those from `first` on, or
    else the ones listed in an array. `part(plan, arrays, first, count, begin, end, states)` and
    `conclude(plan, arrays, first, count, states, parts)` do one block of rows in parts.
    """
    folding = Folding(module, form, shared)

    accumulate, scratch = folding.write_accumulate(), folding.scratch

    def whole(code: Function, *parameters: Register) -> Register:
        plan, arrays, first, count, length, chosen = parameters
        states, doubts = scratch(plan, arrays)
        step = chosen.equals(0).choose(count.like(BLOCK), 1)

        def block(i: Register, any_doubt: Register) -> Sequence[Register]:
            listed = chosen.equals(0).choose(plan, chosen.word(i)).load()
            row, size = chosen.equals(0).choose(first + i, listed), (count - i).min(step)
            code.call(accumulate, plan, arrays, row, size, 0, length, states)
            return [
                any_doubt
                | code.call(folding.conclude, plan, arrays, row, size, states, 1, doubts + i)
            ]

        return code.loop(0, count, block, [count.like(0)], step)[0]

    def conclude(code: Function, plan: Register, arrays: Register, *others: Register) -> Register:
        return code.call(folding.conclude, plan, arrays, *others, scratch(plan, arrays)[1])

    entry_point(module, "whole", 6, whole)
    entry_point(module, "part", 7, lambda code, *given: code.call(accumulate, *given))
    entry_point(module, "conclude", 6, conclude)
