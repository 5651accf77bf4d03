"""The one walk that all passes share: it writes statements again, into a builder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Generic

from gpufma.core.types import Type
from gpufma.ir.builder import Builder, Key
from gpufma.ir.program import Apply, Lookup, Loop, Program, Statement, reachable, read, walk


def live(region: Iterable[Statement], outputs: Iterable[int]) -> set[int]:
    """The values that `outputs` depend on."""
    needs: dict[int, Sequence[int]] = {}
    for statement in walk(region):
        if isinstance(statement, Loop):
            flags = [carry.current for carry in statement.carries[: statement.stops]]
            needs[statement.counter] = statement.begin, statement.end, *flags
            for carry in statement.carries:
                needs[carry.current] = carry.initial, carry.update, statement.counter
                needs[carry.result] = (carry.current,)
        else:
            needs[statement.result] = read(statement)
    return reachable(outputs, needs)


class Rewriter(Generic[Key]):
    """A pass overrides `apply` or `loop`. What `outputs` do not need is left out."""

    def __init__(
        self,
        types: Sequence[Type],
        body: Sequence[Statement],
        outputs: Sequence[int],
        builder: Builder[Key],
    ) -> None:
        self.types, self.builder = types, builder
        self._body, self._outputs = body, outputs
        self.live = live(body, outputs)
        # From old values to new ones. One that is missing stays as it is.
        self.moved: dict[int, int] = {}

    def value(self, old: int) -> int:
        return self.moved.get(old, old)

    def rewrite(self) -> list[int]:
        """The new outputs."""
        self.region(self._body)
        return list(map(self.value, self._outputs))

    def region(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Loop):
                carries = tuple(c for c in statement.carries if c.current in self.live)
                if carries:
                    self.loop(statement._replace(carries=carries))
            elif statement.result not in self.live:
                continue
            elif isinstance(statement, Lookup):
                table, position = map(self.value, read(statement))
                self.moved[statement.result] = self.builder.lookup(
                    table, position, statement.offset
                )
            else:
                self.moved[statement.result] = self.apply(statement)

    def apply(self, statement: Apply) -> int:
        """The new result."""
        args = list(map(self.value, statement.args))
        return self.builder.apply(
            statement.op, self.types[statement.result], args, statement.rounding
        )

    def loop(self, loop: Loop) -> None:
        initials = [self.value(carry.initial) for carry in loop.carries]
        self.write_loop(loop, self.value(loop.begin), self.value(loop.end), initials)

    def write_loop(
        self,
        loop: Loop,
        begin: int,
        end: int,
        initials: Sequence[int],
        enter: Callable[[list[int]], object] = len,
        leave: Callable[[], Sequence[int]] = list,
    ) -> list[int]:
        """`initials` may go on with carries of the pass's own. `enter` gets their current values,
        `leave` gives their updates, and their results are returned.
        """
        own = len(loop.carries)

        def body(counter: int, currents: list[int]) -> list[int]:
            self.moved[loop.counter] = counter
            self.moved.update(zip((carry.current for carry in loop.carries), currents))
            enter(currents[own:])
            self.region(loop.body)
            return [*(self.value(carry.update) for carry in loop.carries), *leave()]

        results = self.builder.loop(begin, end, initials, body, loop.stops)
        self.moved.update(zip((carry.result for carry in loop.carries), results))
        return results[own:]

    def take_leaves(self, program: Program, key_of: Callable[[int], Key]) -> None:
        """Begin a rewrite of a finished program. `key_of` names an input by its position."""
        for k, (element, table_axes) in enumerate(program.inputs):
            self.moved[k] = self.builder.input(key_of(k), element, table_axes)
        for k, bits in program.constants.items():
            self.moved[k] = self.builder.constant(program.types[k], bits)

    def take_live_leaves(self, draft: Builder[Key]) -> None:
        """Begin a rewrite of an unfinished one."""
        for k, (key, (element, table_axes)) in draft.inputs.items():
            if k in self.live:
                self.moved[k] = self.builder.input(key, element, table_axes)
        for k, bits in draft.constants.items():
            if k in self.live:
                self.moved[k] = self.builder.constant(draft.types[k], bits)


def finish(
    draft: Builder[Key], outputs: Sequence[int], signal: int | None = None
) -> tuple[Program, list[Key]]:
    """The program without dead values, and the key of each input that it still has."""
    results = [*outputs, *([] if signal is None else [signal])]
    draft.require_in_scope(results)
    clean = Builder[Key]()
    rewriter = Rewriter(draft.types, draft.body, results, clean)
    rewriter.take_live_leaves(draft)
    results, count = rewriter.rewrite(), len(outputs)
    inputs = [each for _, each in clean.inputs.values()]
    program = Program(
        clean.types, inputs, clean.constants, tuple(clean.body), results[:count], *results[count:]
    )
    return program, [key for key, _ in clean.inputs.values()]
