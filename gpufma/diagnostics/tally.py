"""Counts the results that `gpufma verify` has compared, and keeps the first wrong ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gpufma.backends.checking import in_hex
from gpufma.core.binary import Bits

_KEPT = 20


@dataclass
class Mismatch:
    """The numbers are bits, in hex."""

    check: str
    operands: list[str]
    got: str
    expected: str

    def __str__(self) -> str:
        return f"{self.check}: {' '.join(self.operands)} gave {self.got}, expected {self.expected}"


@dataclass
class Tally:
    checked: int = 0
    mismatches: int = 0
    examples: list[Mismatch] = field(default_factory=list)

    def compare(
        self,
        name: str,
        operands: Sequence[Bits],
        got: Bits,
        expected: Bits,
        lines: Sequence[int] = (),
    ) -> None:
        """`lines` says where each case stands in a file."""
        wrong = np.flatnonzero(got != expected)
        self.checked += len(got)
        self.mismatches += len(wrong)
        for place in wrong[: _KEPT - len(self.examples)].tolist():
            check = f"line {lines[place]}: {name}" if lines else name
            shown = [in_hex(row[place]) for row in operands]
            self.examples.append(
                Mismatch(check, shown, in_hex(got[place]), in_hex(expected[place]))
            )
