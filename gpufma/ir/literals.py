"""Decides which of a kernel's own numbers are compiled in, and which are passed at each call.

A passed number can change without a new compilation, but costs a load and its guard in every
invocation. So at first only those are passed that look like settings, and any other is passed once
it has been seen to change. A wrong guess costs time, and never a bit.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

_AT_FIRST = 8
_AT_MOST = 512  # each takes a register where a kernel runs from a table


class Origins(NamedTuple):
    """The `id`s of numbers that a function can reach."""

    settings: frozenset[int] = frozenset()  # held by a variable, an attribute or a short sequence
    settled: frozenset[int] = frozenset()  # written in its code, or part of a long sequence
    derives: bool = False  # whether any other float may have been computed from a setting

    def is_setting(self, number: object) -> bool:
        derived = self.derives and type(number) is not int and id(number) not in self.settled
        return derived or id(number) in self.settings


@dataclass
class Literals:
    """Of one trace. A number is known by its place in the order of use."""

    origins: Origins = field(default_factory=Origins)
    earlier: Literals | None = None  # of the kernel's last trace for the same signature
    bits: list[int] = field(default_factory=list)
    passed: set[int] = field(default_factory=set)

    def passes(self, number: object, bits: int) -> bool:
        """Take note of the next number."""
        place, earlier = len(self.bits), self.earlier
        self.bits.append(bits)
        if earlier is None:
            wanted = len(self.passed) < _AT_FIRST and self.origins.is_setting(number)
        else:
            wanted = place in earlier.passed or earlier.bits[place : place + 1] not in ([], [bits])
        if wanted and len(self.passed) < _AT_MOST:
            self.passed.add(place)
        return place in self.passed
