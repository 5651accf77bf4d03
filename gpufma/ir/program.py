"""Elementwise programs: statements that each define values, which are known by their numbers.

The inputs are values 0, 1 and so on, and the constants follow. A loop holds its body as a region of
its own, whose values leave only through the loop's carries.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.rounding import Rounding
from gpufma.core.types import Format, Type
from gpufma.ops.record import Operation

MAX_OPERATIONS = 4000


class Input(NamedTuple):
    type: Type
    table_axes: int = 0  # not 0 for a table, which every element sees whole, in C order


class Apply(NamedTuple):
    result: int
    op: Operation  # a primitive
    args: tuple[int, ...]
    rounding: Rounding


class Lookup(NamedTuple):
    """`table.flat[position + offset]`, which must be in range. The position is unsigned."""

    result: int
    table: int
    position: int
    offset: int


class Carry(NamedTuple):
    """`current` is `initial` in the first turn, and the last turn's `update` after that."""

    initial: int
    current: int
    update: int
    result: int  # after the loop


class Loop(NamedTuple):
    """`counter` runs from `begin` up to `end`, which are inputs or constants.

    If it `stops`, its first carry is a mask, and where that is true no carry changes any more. So
    a back end may leave the loop once it is true for all of the elements in hand.
    """

    counter: int
    begin: int
    end: int
    carries: tuple[Carry, ...]
    body: Region
    stops: bool = False


Statement: TypeAlias = Apply | Lookup | Loop
Region: TypeAlias = tuple[Statement, ...]


def walk(region: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, each loop before its body."""
    for statement in region:
        yield statement
        if isinstance(statement, Loop):
            yield from walk(statement.body)


def defined(statement: Statement) -> list[int]:
    """The values that it leaves in its region."""
    if isinstance(statement, Loop):
        return [carry.result for carry in statement.carries]
    return [statement.result]


def read(statement: Statement) -> list[int]:
    """The values that it reads; for a loop, anywhere within it."""
    if isinstance(statement, Apply):
        return list(statement.args)
    if isinstance(statement, Lookup):
        return [statement.table, statement.position]
    carried = [value for carry in statement.carries for value in (carry.initial, carry.update)]
    inner = [value for part in statement.body for value in read(part)]
    return [statement.begin, statement.end, *carried, *inner]


def dying(region: Region, kept: Collection[int], given: Iterable[int] = ()) -> list[list[int]]:
    """For each statement, the values that no later one needs, of those `given` or defined here."""
    last = dict.fromkeys(given, 0)
    for k, statement in enumerate(region):
        last.update((value, k) for value in read(statement) if value in last)
        last.update(dict.fromkeys(defined(statement), k))
    found: list[list[int]] = [[] for _ in region]
    for value, k in last.items():
        if region and value not in kept:
            found[k].append(value)
    return found


def _peak(region: Region, kept: Collection[int], given: Sequence[int]) -> int:
    alive = peak = len(given)
    for statement, dead in zip(region, dying(region, kept, given)):
        alive += len(defined(statement))
        inner = 0
        if isinstance(statement, Loop):
            inner = _peak(statement.body, [carry.update for carry in statement.carries], ())
        peak = max(peak, alive + inner)
        alive -= len(dead)
    return peak


class Program:
    """Equal programs share what is compiled for them.

    `signal` is a uint32 value with the bits of `ir.signals`. A run ORs it over all elements.
    """

    def __init__(
        self,
        types: Sequence[Type],
        inputs: Sequence[Input],
        constants: Mapping[int, int],
        body: Region,
        outputs: Sequence[int],
        signal: int | None = None,
    ) -> None:
        self.types = tuple(types)  # of every value
        self.inputs = tuple(inputs)
        self.constants = dict(constants)  # their bits
        self.body = body
        self.outputs, self.signal = tuple(outputs), signal
        self.results = self.outputs if signal is None else (*outputs, signal)
        self.input_types = tuple(each.type for each in inputs)
        self.output_types = tuple(types[k] for k in outputs)
        self.formats = tuple({t: None for t in types if isinstance(t, Format)})
        self.tables = frozenset(k for k, each in enumerate(inputs) if each.table_axes)
        self.loops = tuple(s for s in walk(body) if isinstance(s, Loop))
        self.stops = any(loop.stops for loop in self.loops)
        self.nbytes = 2000 + 400 * len(types)  # roughly, with what is derived from it
        self._key = (self.types, self.inputs, tuple(constants.items()), body, self.outputs, signal)
        self._hash = hash(self._key)

    def __reduce__(self) -> tuple[object, ...]:
        """A hash holds for one process only."""
        parts = self.types, self.inputs, self.constants, self.body, self.outputs, self.signal
        return Program, parts

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Program) and self._key == other._key)

    @property
    def applications(self) -> list[Apply]:
        return [statement for statement in walk(self.body) if isinstance(statement, Apply)]

    def parts(self, inputs: Sequence[Bits], box: blocks.Box) -> list[Bits]:
        """What one box of the outputs needs of the inputs."""
        return [x if k in self.tables else blocks.part(x, box) for k, x in enumerate(inputs)]

    @cached_property
    def with_signal_as_output(self) -> Program:
        return Program(self.types, self.inputs, self.constants, self.body, self.results)

    @cached_property
    def is_identity(self) -> bool:
        return self.outputs == tuple(range(len(self.inputs))) and not self.body

    @cached_property
    def nan_visible(self) -> frozenset[int]:
        """Values whose NaN can reach an output or a sign, and so must be the canonical one."""
        sources = {s.result: s.args for s in self.applications if s.op.moves_bits}
        for carry in (carry for loop in self.loops for carry in loop.carries):
            sources[carry.current] = sources[carry.result] = (carry.initial, carry.update)
        signs = (s.args[k] for s in self.applications for k in s.op.reads_sign_of)
        return frozenset(reachable([*self.outputs, *signs], sources))

    @cached_property
    def peak_values(self) -> int:
        """The most values that are alive at once."""
        return max(_peak(self.body, self.results, range(len(self.inputs))), 1)


def reachable(start: Iterable[int], edges: Mapping[int, Iterable[int]]) -> set[int]:
    found: set[int] = set()
    pending = list(start)
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += edges.get(value, ())
    return found


@cache
def identity(*types: Type) -> Program:
    """The program whose outputs are its inputs."""
    return Program(types, list(map(Input, types)), {}, (), range(len(types)))


def too_large() -> ValueError:
    return ValueError(
        f"a kernel may have at most {MAX_OPERATIONS} operations; "
        "use gpufma.loop in place of a long Python loop, or split the kernel"
    )
