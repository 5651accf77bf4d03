"""Type rules: the types that an operation converts its operands to, and that of its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from gpufma.core.types import (
    FLOAT64,
    INT32,
    MASK,
    UINT64,
    Format,
    IntegerType,
    Type,
    promote,
    promote_integers,
    require_format,
    require_integer,
)


class Typing(NamedTuple):
    operands: tuple[Type, ...]
    result: Type


# None stands for a Python scalar, which takes the type of the other operands.
Given: TypeAlias = Sequence[Type | None]
TypeRule: TypeAlias = Callable[[Given], Typing]


def _common_format(types: Given) -> Format:
    return promote(require_format(element) for element in types if element is not None)


def _common_integer(types: Given) -> IntegerType:
    return promote_integers(require_integer(element) for element in types if element is not None)


def _common_number(types: Given) -> Type:
    has_integers, has_floats = (
        any(isinstance(t, kind) for t in types) for kind in (IntegerType, Format)
    )
    are_integers = has_integers and not has_floats
    return _common_integer(types) if are_integers else _common_format(types)


def _common_type(types: Given) -> Type:
    return MASK if all(element is MASK for element in types) else _common_number(types)


def _alike(common: Callable[[Given], Type], result: Type | None = None) -> TypeRule:
    def rule(types: Given) -> Typing:
        element = common(types)
        return Typing((element,) * len(types), result or element)

    return rule


arithmetic = _alike(_common_format)
integral = _alike(_common_integer)
numeric = _alike(_common_number)
predicate = _alike(_common_number, MASK)
integral_predicate = _alike(_common_integer, MASK)
measuring = _alike(_common_format, INT32)
equality = _alike(_common_type, MASK)


def unsigned(types: Given) -> Typing:
    if any(require_integer(element or UINT64).signed for element in types):
        raise TypeError("this needs unsigned integers")
    return integral(types)


def logic(types: Given) -> Typing:
    if MASK not in types and any(isinstance(element, IntegerType) for element in types):
        return integral(types)
    return Typing((MASK,) * len(types), MASK)


def selection(types: Given) -> Typing:
    element = _common_type(types[1:])
    return Typing((MASK, element, element), element)


def scaling(types: Given) -> Typing:
    """A float, and an exponent."""
    fmt = require_format(types[0] or FLOAT64)
    return Typing((fmt, require_integer(types[1] or INT32)), fmt)
