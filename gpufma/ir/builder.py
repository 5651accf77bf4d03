"""Builds a program statement by statement."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from gpufma.core.rounding import Rounding
from gpufma.core.types import INDEX, Type
from gpufma.ir.program import (
    MAX_OPERATIONS,
    Apply,
    Carry,
    Input,
    Lookup,
    Loop,
    Statement,
    too_large,
)
from gpufma.ops.record import Operation

# What the builder's user knows an input by.
Key = TypeVar("Key", bound=Hashable)


@dataclass
class _Scope:
    statements: list[Statement] = field(default_factory=list)
    values: list[int] = field(default_factory=list)
    known: list[Hashable] = field(default_factory=list)


class Builder(Generic[Key]):
    """Gives an identical earlier value back where that is still in scope."""

    def __init__(self) -> None:
        self.types: list[Type] = []
        self.inputs: dict[int, tuple[Key, Input]] = {}
        self.constants: dict[int, int] = {}
        self._known: dict[Hashable, int] = {}
        self._scopes = [_Scope()]
        self._out_of_scope: set[int] = set()

    @property
    def body(self) -> list[Statement]:
        return self._scopes[0].statements

    def _leaf(self, identity: Hashable, element: Type) -> int:
        if identity not in self._known:
            self._known[identity] = len(self.types)
            self.types.append(element)
        return self._known[identity]

    def input(self, key: Key, element: Type, table_axes: int = 0) -> int:
        value = self._leaf((Input, key), element)
        self.inputs[value] = key, Input(element, table_axes)
        return value

    def constant(self, element: Type, bits: int) -> int:
        value = self._leaf((element, bits), element)
        self.constants[value] = bits
        return value

    def fresh(self, element: Type) -> int:
        """A new value of the current region."""
        # Dead values are not known yet; this only stops a runaway trace early.
        if len(self.types) > 8 * MAX_OPERATIONS:
            raise too_large()
        self._scopes[-1].values.append(len(self.types))
        self.types.append(element)
        return len(self.types) - 1

    def require_in_scope(self, values: Sequence[int]) -> None:
        if not self._out_of_scope.isdisjoint(values):
            raise ValueError(
                "a value from inside a gpufma.loop body is used after the loop; "
                "return it as part of the loop's state"
            )

    def _add(self, statement: Apply | Lookup, element: Type) -> int:
        """The statement's own result does not count."""
        identity = (element, *statement[1:])
        if identity not in self._known:
            self._known[identity] = result = self.fresh(element)
            self._scopes[-1].known.append(identity)
            self._scopes[-1].statements.append(statement._replace(result=result))
        return self._known[identity]

    def apply(
        self,
        op: Operation,
        element: Type,
        args: Sequence[int],
        rounding: Rounding = Rounding.NEAREST_EVEN,
    ) -> int:
        self.require_in_scope(args)
        return self._add(Apply(-1, op, tuple(args), rounding), element)

    def lookup(self, table: int, position: int, offset: int) -> int:
        self.require_in_scope([position])
        return self._add(Lookup(-1, table, position, offset), self.types[table])

    @contextmanager
    def region(self) -> Iterator[list[Statement]]:
        """The statements that are added meanwhile. Their values are out of scope afterwards."""
        scope = _Scope()
        self._scopes.append(scope)
        try:
            yield scope.statements
        finally:
            self._scopes.pop()
            self._out_of_scope.update(scope.values)
            for identity in scope.known:
                del self._known[identity]

    def loop(
        self,
        begin: int,
        end: int,
        initials: Sequence[int],
        body: Callable[[int, list[int]], Sequence[int]],
        stops: bool = False,
    ) -> list[int]:
        """The results of a loop. `body` gives the updates, from the counter and the carries."""
        self.require_in_scope(initials)
        with self.region() as statements:
            counter, currents = self.fresh(INDEX), [self.fresh(self.types[k]) for k in initials]
            updates = body(counter, currents)
            self.require_in_scope(updates)
        results = [self.fresh(self.types[k]) for k in initials]
        carries = tuple(
            Carry(*each) for each in zip(initials, currents, updates, results, strict=True)
        )
        self._scopes[-1].statements.append(
            Loop(counter, begin, end, carries, tuple(statements), stops)
        )
        return results
