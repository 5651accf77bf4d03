"""The four rounding modes of IEEE 754."""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, TypeAlias

RoundingName: TypeAlias = Literal["nearest_even", "toward_zero", "up", "down"]


class Rounding(IntEnum):
    NEAREST_EVEN = 0
    TOWARD_ZERO = 1
    UP = 2
    DOWN = 3


ROUNDINGS = {mode.name.lower(): mode for mode in Rounding}


def parse_rounding(name: object) -> Rounding:
    if isinstance(name, str) and name in ROUNDINGS:
        return ROUNDINGS[name]
    raise ValueError(f"unknown rounding {name!r}; use one of {', '.join(map(repr, ROUNDINGS))}")
