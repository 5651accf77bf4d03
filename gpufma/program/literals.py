"""Decides which of a kernel's own numbers are compiled in, and which are passed at each call.

A number that came from a closure or a global looks like any literal by the time it is traced. So if
the function can see any numbers, the first few that it uses are all passed; and any other is passed
once it has been seen to change. A trace that differs only in those is the same program.
"""

from __future__ import annotations

from dataclasses import dataclass, field

_AT_FIRST = 32
_AT_MOST = 512  # each takes a register where a kernel runs from a table


@dataclass
class Literals:
    """Of one kernel and signature. A number is known by its place in the order of use."""

    bits: list[int] = field(default_factory=list)
    passed: set[int] = field(default_factory=set)
    earlier: Literals | None = None
    may_change: bool = False

    def following(self, may_change: bool) -> Literals:
        """For the next trace."""
        return Literals(earlier=Literals(self.bits, self.passed), may_change=may_change)

    def passes(self, bits: int, is_plain_zero: bool) -> bool:
        """Take note of the next number. The integer 0 is what our own formulas are full of."""
        place, earlier = len(self.bits), self.earlier or Literals()
        self.bits.append(bits)
        changed = place in earlier.passed or earlier.bits[place : place + 1] not in ([], [bits])
        hopeful = len(self.passed) < _AT_FIRST and not is_plain_zero and not earlier.bits
        if self.may_change and (changed or hopeful) and len(self.passed) < _AT_MOST:
            self.passed.add(place)
        return place in self.passed
