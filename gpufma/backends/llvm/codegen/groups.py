"""Drives the fold of a sum over segments, prefixes and bins.

Each fills the states of a block of results in its own way. `Folding.conclude` then rounds them.
"""

from __future__ import annotations

from collections.abc import Sequence

from gpufma.backends.llvm.codegen import statements
from gpufma.backends.llvm.codegen.emitter import Function, Kind, Module, Register
from gpufma.backends.llvm.codegen.folding import STATE_BYTES, FoldForm, Folding
from gpufma.backends.llvm.codegen.folds import State
from gpufma.backends.llvm.codegen.rows import BLOCK, applied, one_term
from gpufma.backends.llvm.codegen.walks import Shared, entry_point
from gpufma.core.types import FLOAT64

BIN_WORDS = 4  # of one bin's state, so that it lies in one cache line
_ALWAYS_ACROSS, _MOST_ACROSS = 16, 256  # terms of a segment that takes one lane


def write_segments(module: Module, form: FoldForm, shared: Shared) -> None:
    """`segments(plan, arrays, first, count, offsets, longest)` does rows that differ only in their
    offsets, which are int64 at that address. Those of more than `longest` terms are left
    unspecified.
    """
    job, folding = form.job, Folding(module, form, shared)
    lanes, fold = folding.lanes, folding.fold

    def write(code: Function, *parameters: Register) -> Register:
        plan, arrays, first, count, offsets, longest = parameters
        rows, (states, doubts) = folding.rows(plan, arrays), folding.scratch(plan, arrays)
        places = [(rows.base(k, first), rows.term_stride(k)) for k in range(job.varying)]

        def across(begins: Register, lengths: Register) -> State:
            """A lane that has no term left reads the row's first one, and drops it."""

            def step(n: Register, *state: Register) -> State:
                present = n.splat(lanes) < lengths
                terms, inputs = present.choose(begins + n.splat(lanes), 0), []
                each = [terms.lane(k) for k in range(lanes)]
                for (base, stride), element in zip(places, job.program.input_types):
                    inputs.append(
                        code.vector([statements.load(base + t * stride, element, 0) for t in each])
                    )
                return fold.added(state, applied(code, job, inputs, lanes), present)

            start, *others = folding.empty(code)
            if len(job.operands) == job.varying:
                start = lengths.equals(0).choose(start.like(0), start)
            return code.loop(0, lengths.reduced("smax"), step, [start, *others])

        def block(done: Register, any_doubt: Register) -> Sequence[Register]:
            size = (count - done).min(BLOCK)

            def vector(i: Register) -> None:
                numbers = code.lane_numbers(lanes) + (done + i).splat(lanes)
                ends = [(numbers + k).min(count.splat(lanes)) for k in (0, 1)]
                begins, stops = (
                    code.vector([offsets.word(x.lane(k)).load() for k in range(lanes)])
                    for x in ends
                )
                lengths = stops - begins
                # A segment far longer than its neighbours would leave their lanes idle.
                total = stops.lane(lanes - 1) - begins.lane(0)
                most = (total * 2 / lanes + _ALWAYS_ACROSS).min(_MOST_ACROSS)
                is_long = lengths > most.splat(lanes)
                folding.store(states, i, across(begins, is_long.choose(lengths.like(0), lengths)))

                def along(lane: Register) -> None:
                    begin, end = (offsets.word(done + lane + k).load() for k in (0, 1))
                    with code.when((end - begin > most) & (end - begin <= longest)):
                        code.call(folding.along, plan, arrays, first, begin, end, states, lane)

                with code.when(is_long.any()):
                    code.loop(i, (i + lanes).min(size), along)

            code.loop(0, size, vector, step=lanes)
            found = code.call(
                folding.conclude, plan, arrays, first + done, size, states, 1, doubts + done
            )
            return [any_doubt | found]

        return code.loop(0, count, block, [count.like(0)], BLOCK)[0]

    entry_point(module, "segments", 6, write)


def write_scan(module: Module, form: FoldForm, shared: Shared) -> None:
    """Every element is a row of the plan. Both functions give 1 if they left a result in doubt.

    `along(plan, arrays, begin, end, length, earlier, parts)` does the elements from `begin` to
    `end` of runs of `length`. Unless it starts a run, it goes on from the sum of `parts` blocks of
    states. `across(plan, arrays, first, count, length, step)` does at most BLOCK runs, which lie
    side by side.
    """
    folding = Folding(module, form, shared)
    fold, lanes = folding.fold, folding.lanes

    def along(code: Function, *parameters: Register) -> Register:
        plan, arrays, begin, end, length, earlier, parts = parameters
        rows, (states, doubts) = folding.rows(plan, arrays), folding.scratch(plan, arrays)

        def merge(part: Register, *state: Register) -> State:
            vector = folding.load(earlier + part * (BLOCK * STATE_BYTES), 0)
            return fold.merged(state, [x.shuffled([0]) for x in vector])

        def block(start: Register, any_doubt: Register, *before: Register) -> Sequence[Register]:
            size = (end - start).min(BLOCK)
            address = rows.fetch(0, False, 0, start, size, 1)

            def term(i: Register, *state: Register) -> State:
                after = fold.added(state, one_term(code, form.job, address, i), None)
                folding.put(states, i, after)
                return after

            def run(i: Register, left: Register, *state: Register) -> Sequence[Register]:
                stop = (i + left).min(size)
                fresh = [
                    left.equals(length).choose(*pair) for pair in zip(fold.empty(code, 1), state)
                ]
                return stop, length, *code.loop(i, stop, term, fresh)

            initial = [size.like(0), length - start % length, *before]
            _, _, *after = code.repeat(initial, lambda i, *_: i < size, run)
            found = code.call(folding.conclude, plan, arrays, start, size, states, 1, doubts)
            return any_doubt | found, *after

        state = code.loop(0, parts, merge, fold.empty(code, 1))
        return code.loop(begin, end, block, [begin.like(0), *state], BLOCK)[0]

    def across(code: Function, *parameters: Register) -> Register:
        plan, arrays, first, count, length, step = parameters
        rows, (states, doubts) = folding.rows(plan, arrays), folding.scratch(plan, arrays)

        def one(n: Register, any_doubt: Register) -> Sequence[Register]:
            start = first + n * step
            code.call(folding.take, states, -1, count, rows.fetch(0, False, 0, start, count, lanes))
            return [
                any_doubt
                | code.call(folding.conclude, plan, arrays, start, count, states, 1, doubts)
            ]

        folding.clear(states, count)
        return code.loop(0, length, one, [count.like(0)])[0]

    entry_point(module, "along", 7, along)
    entry_point(module, "across", 6, across)


def write_bins(module: Module, form: FoldForm, shared: Shared) -> None:
    """A table has `BIN_WORDS` for each bin. Until a bin gets a term, its bound is -0.

    `scatter(plan, arrays, keys, key_bytes, begin, end, table, first, count)` adds those of the
    terms whose bins are the `count` from `first` on. `collect(plan, arrays, first, count, tables,
    parts, table_bytes)` merges some tables, and rounds them into the results from `first` on.
    """
    folding = Folding(module, form, shared)
    fold, parts_of_state = folding.fold, range(form.levels + 1)

    def state_at(place: Register) -> State:
        return [place.word(k).load(Kind(64, 1, True)) for k in parts_of_state]

    def scatter(code: Function, *parameters: Register) -> None:
        plan, arrays, keys, key_bytes, begin, end, table, first, count = parameters
        rows = folding.rows(plan, arrays)

        def block(start: Register) -> None:
            size = (end - start).min(BLOCK)
            address = rows.fetch(0, True, 0, start, size, 1)

            def term(i: Register) -> None:
                # Keys are below 2**32, so the low word of each will do.
                own = (keys + (start + i) * key_bytes).load(Kind(32)).resized(64) - first
                with code.when(own.below(count)):
                    place = table.word(own * BIN_WORDS)
                    after = fold.added(state_at(place), one_term(code, form.job, address, i), None)
                    for k, part in enumerate(after):
                        place.word(k).store(part)

            code.loop(0, size, term)

        code.loop(begin, end, block, step=BLOCK)

    def collect(code: Function, *parameters: Register) -> Register:
        plan, arrays, first, count, tables, parts, table_bytes = parameters
        states, doubts = folding.scratch(plan, arrays)

        def block(done: Register, any_doubt: Register) -> Sequence[Register]:
            size = (count - done).min(BLOCK)

            def one_bin(i: Register) -> None:
                place = tables.word((done + i) * BIN_WORDS)

                def merge(part: Register, signs: Register, *state: Register) -> Sequence[Register]:
                    other = state_at(place + part * table_bytes)
                    return signs & other[-1].bits(), *fold.merged(state, other)

                state = state_at(place)
                signs, high, *others = code.loop(1, parts, merge, [state[-1].bits(), *state])
                is_empty = signs.equals(FLOAT64.sign)
                folding.put(states, i, [is_empty.choose(high.like(0), high), *others])

            code.loop(0, size, one_bin)
            found = code.call(folding.conclude, plan, arrays, first + done, size, states, 1, doubts)
            return [any_doubt | found]

        return code.loop(0, count, block, [count.like(0)], BLOCK)[0]

    entry_point(module, "scatter", 9, scatter)
    entry_point(module, "collect", 7, collect)
