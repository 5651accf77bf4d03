"""A cache that is bounded by the memory of what it holds."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable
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
        self._entries: dict[object, _Entry[Value]] = {}
        self._nbytes = 0

    def get(self, key: object) -> Value | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.used = next(_clock)
        return entry.value

    def put(self, key: object, value: Value, nbytes: int) -> Value:
        """The newest value stays, whatever its size."""
        self._entries[key] = _Entry(value, nbytes, next(_clock))
        self._nbytes += nbytes
        if self._nbytes > self._budget:
            self._shrink()
        return value

    def _shrink(self) -> None:
        """To three quarters. The dict is replaced, so a race at worst forgets a value."""
        newest_first = sorted(self._entries.copy().items(), key=lambda item: -item[1].used)
        totals = list(itertools.accumulate(entry.nbytes for _, entry in newest_first))
        kept = max(bisect.bisect(totals, self._budget * 3 // 4), 1)
        self._entries, self._nbytes = dict(newest_first[:kept]), totals[kept - 1]
        if self._on_drop:
            self._on_drop()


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
