"""A cache that is bounded by the memory of what it holds."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Concatenate, Generic, ParamSpec, Protocol, TypeVar

Value = TypeVar("Value")

_DERIVED_BYTES = 1 << 23

_clock = itertools.count()


@dataclass(slots=True)
class _Entry(Generic[Value]):
    value: Value
    nbytes: int
    used: int


class SizedCache(Generic[Value]):
    """Drops the least recently used values once their estimated sizes exceed `budget` bytes."""

    def __init__(self, budget: int, on_drop: Callable[[], None] | None = None) -> None:
        self._budget = budget
        self._on_drop = on_drop
        self._entries: dict[Hashable, _Entry[Value]] = {}

    def get(self, key: Hashable) -> Value | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.used = next(_clock)
        return entry.value

    def put(self, key: Hashable, value: Value, nbytes: int) -> Value:
        """The newest value stays, whatever its size."""
        # The dict is replaced, so no lock is needed; a race at worst forgets a value.
        entries = {**self._entries, key: _Entry(value, nbytes, next(_clock))}
        total = sum(entry.nbytes for entry in entries.values())
        full = total > self._budget
        for old, entry in (
            sorted(entries.items(), key=lambda item: item[1].used)[:-1] if full else ()
        ):
            if total > self._budget * 3 // 4:
                total -= entry.nbytes
                del entries[old]
        self._entries = entries
        if full and self._on_drop:
            self._on_drop()
        return value


class Sized(Protocol):
    nbytes: int


Key = TypeVar("Key", bound=Sized)
Others = ParamSpec("Others")


def per_program(
    function: Callable[Concatenate[Key, Others], Value],
) -> Callable[Concatenate[Key, Others], Value]:
    """Caches what a function derives from a program, and from further positional arguments."""
    known = SizedCache[Value](_DERIVED_BYTES)

    @functools.wraps(function)
    def cached(program: Key, /, *others: Others.args, **_: Others.kwargs) -> Value:
        key = (program, *others)
        found = known.get(key)
        return (
            known.put(key, function(program, *others, **_), program.nbytes)
            if found is None
            else found
        )

    return cached
