"""Spreads long loops over several dispatches.

Mesa 22.3 silently ends an invocation after 65,535 iterations in all, and real GPUs are reset after
a long dispatch. `resumable` rewrites a program so that each loop runs a given range from a saved
state, and `schedule` lists the ranges. The code outside the loops is simply computed again each
time; only the last dispatch's outputs mean anything.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, SupportsInt, TypeAlias, cast

from gpufma.core.types import INDEX, MASK, UINT32
from gpufma.ir.builder import Builder
from gpufma.ir.program import Loop, Program, Region, Statement, walk
from gpufma.ir.rewriter import Rewriter, finish
from gpufma.ir.signals import BUSY
from gpufma.ops.selection import WHERE

_MOST_UNWATCHED = 32


class Slice(NamedTuple):
    """What one loop does in one dispatch. The default hands its initial state on."""

    begin: int = 0
    end: int = 0
    resume: bool = False  # start from the saved state
    advance: bool = True  # save the new state; false while an inner loop is unfinished
    watched: bool = False  # signal BUSY unless every element is done


@dataclass
class Nest:
    """A loop, or the whole program, with the loops directly inside it."""

    loop: int = -1  # loops are numbered in the order in which they start
    cost: int = 0  # of one iteration, without the inner loops' iterations
    inner: list[Nest] = field(default_factory=list)
    stops: bool = False

    def total(self, counts: Sequence[int]) -> int:
        """The cost of one iteration, given each loop's count."""
        return self.cost + sum(counts[n.loop] * n.total(counts) for n in self.inner)

    def once(self) -> int:
        """The cost if every loop runs once."""
        return self.cost + sum(n.cost for n in self.descendants())

    def descendants(self) -> Iterator[Nest]:
        for nest in self.inner:
            yield nest
            yield from nest.descendants()


def nest_of(program: Program, cost: Callable[[Statement], int]) -> Nest:
    """The program's loops, each with the cost of its own body. A loop's own cost counts on entry,
    and again in each turn.
    """
    numbers = itertools.count()

    def nest(number: int, own: int, region: Region, stops: bool) -> Nest:
        inner = [
            nest(next(numbers), cost(s), s.body, s.stops) for s in region if isinstance(s, Loop)
        ]
        return Nest(number, own + sum(map(cost, region)), inner, stops)

    return nest(-1, 0, program.body, False)


def loop_counts(program: Program, inputs: Sequence[object]) -> list[int]:
    """Of a traced program, whose loops each end at an input that is a single number."""
    return [int(cast("SupportsInt", inputs[loop.end])) for loop in program.loops]


def _is_watched(nest: Nest, round_number: int, rounds: int) -> bool:
    """Asking takes a wait for the device, so it happens ever more rarely."""
    done = round_number + 1
    return nest.stops and done < rounds and (done % _MOST_UNWATCHED == 0 or done.bit_count() == 1)


def schedule(
    nest: Nest, counts: Sequence[int], budget: int, was_busy: Callable[[], bool] = lambda: True
) -> Iterator[dict[int, Slice]]:
    """For each dispatch, the slices of the loops in `nest`; they cost about `budget`.

    `was_busy` is asked after a dispatch with a watched slice.
    """
    finished: dict[int, Slice] = {}
    for child in nest.inner:
        count, cost = counts[child.loop], child.total(counts)
        is_whole = cost <= budget or not child.inner or not count
        begins = range(0, max(count, 1), max(budget // cost, 1))
        for number, begin in enumerate(begins):
            own = Slice(begin, min(begin + begins.step, count), begin > 0)
            if is_whole:
                inner = {n.loop: Slice(0, counts[n.loop]) for n in child.descendants()}
            else:
                for slices in schedule(child, counts, budget, was_busy):
                    yield {**finished, child.loop: own._replace(advance=False), **slices}
                inner = resumed(child)
            watched = _is_watched(child, number, len(begins))
            yield {**finished, child.loop: own._replace(watched=watched), **inner}
            if watched and not was_busy():
                break
        finished[child.loop] = Slice(resume=True)


def resumed(nest: Nest) -> dict[int, Slice]:
    """The slices that give the results of the loops in `nest` once more, after they have run."""
    return {child.loop: Slice(resume=True) for child in nest.inner}


@dataclass(frozen=True)
class Original:
    """An input of the program as it was."""

    position: int


@dataclass(frozen=True)
class Bound:
    """One field of a loop's `Slice`."""

    loop: int
    field: str


@dataclass(frozen=True)
class Saved:
    """A carry's value from the dispatch before."""

    slot: int


Source: TypeAlias = Original | Bound | Saved


class Resumable(NamedTuple):
    """The outputs are the original ones, then the new value of each saved input."""

    program: Program
    sources: list[Source]  # of each input


class _Resumption(Rewriter[Source]):
    def __init__(self, program: Program) -> None:
        super().__init__(program.types, program.body, program.results, Builder())
        carries = [carry.current for loop in program.loops for carry in loop.carries]
        self.saved = {
            k: self.builder.input(Saved(slot), self.types[k]) for slot, k in enumerate(carries)
        }
        self.take_leaves(program, Original)
        self._numbers = itertools.count()
        self.watches: list[tuple[int, int]] = []  # whether a loop is watched, and its first carry

    def where(self, *args: int) -> int:
        return self.builder.apply(WHERE, self.builder.types[args[1]], args)

    def loop(self, loop: Loop) -> None:
        number, saved = next(self._numbers), self.saved
        begin, end, resume, advance, watched = (
            self.builder.input(Bound(number, name), element)
            for name, element in zip(Slice._fields, (INDEX, INDEX, MASK, MASK, MASK))
        )
        if loop.stops:
            self.watches.append((watched, loop.carries[0].current))
        starts = [self.where(resume, saved[c.current], self.value(c.initial)) for c in loop.carries]
        # The states of inner loops leave through this one as further carries.
        inner = [c.current for s in walk(loop.body) if isinstance(s, Loop) for c in s.carries]
        initials = starts + [saved[k] for k in inner]
        results = self.write_loop(
            loop, begin, end, initials, leave=lambda: [saved[k] for k in inner]
        )
        saved.update(zip(inner, results))
        for carry, start in zip(loop.carries, starts):
            saved[carry.current] = self.where(advance, self.value(carry.result), start)


def resumable(program: Program) -> Resumable:
    rewriter = _Resumption(program)
    results, builder, count = rewriter.rewrite(), rewriter.builder, len(program.outputs)
    signal = None if program.signal is None else results[count]
    for watched, done in rewriter.watches:
        others = builder.constant(UINT32, 0) if signal is None else signal
        unless_done = rewriter.where(rewriter.saved[done], others, builder.constant(UINT32, BUSY))
        signal = rewriter.where(watched, unless_done, others)
    return Resumable(*finish(builder, [*results[:count], *rewriter.saved.values()], signal))
