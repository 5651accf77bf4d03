"""Type rules: the types that an operation converts its operands to, and that of its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from gpufma.core.types import MASK, Format, Type, promote, require_format


class Typing(NamedTuple):
    operands: tuple[Type, ...]
    result: Type


# None stands for a Python scalar, which takes the format of the other operands.
Given: TypeAlias = Sequence[Type | None]
TypeRule: TypeAlias = Callable[[Given], Typing]


def _common_format(types: Given) -> Format:
    return promote(require_format(element) for element in types if element is not None)


def _common_type(types: Given) -> Type:
    return MASK if all(element is MASK for element in types) else _common_format(types)


def arithmetic(types: Given) -> Typing:
    fmt = _common_format(types)
    return Typing((fmt,) * len(types), fmt)


def predicate(types: Given) -> Typing:
    return Typing((_common_format(types),) * len(types), MASK)


def equality(types: Given) -> Typing:
    return Typing((_common_type(types),) * len(types), MASK)


def logic(types: Given) -> Typing:
    return Typing((MASK,) * len(types), MASK)


def selection(types: Given) -> Typing:
    element = _common_type(types[1:])
    return Typing((MASK, element, element), element)
