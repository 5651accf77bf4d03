"""Numbers that are held as two words, as far as tracing and calls must know them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy.typing as npt

from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT32, FLOAT64, Format, Type, format_of, promote, type_of
from gpufma.ir.operators import InPlace
from gpufma.ops.record import Operation


class Pair(InPlace):
    """A subclass supplies the arithmetic, which runs while tracing."""

    __slots__ = ("hi", "lo")
    hi: Any
    lo: Any

    def __init__(self, hi: object, lo: object) -> None:
        self.hi, self.lo = hi, lo

    @classmethod
    def _from_words(cls, hi: object, lo: object) -> Self:
        pair = object.__new__(cls)
        pair.hi, pair.lo = hi, lo
        return pair

    @property
    def dtype(self) -> PairType:
        return PairType(type(self), format_of(self.hi.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hi.shape

    @classmethod
    def _normalised(cls, hi: object, lo: object, device: Any) -> Self:
        """From arrays of a rounded number and of its rounded remainder, which it overwrites."""
        raise NotImplementedError

    @classmethod
    def _convert(cls, value: object, target: Type | PairType, rounding: Rounding) -> Any:
        """While tracing: a cast from a pair, to one, or both."""
        raise NotImplementedError

    @classmethod
    def _apply(cls, op: Operation, operands: Sequence[object], rounding: Rounding) -> Any:
        """While tracing: a primitive on operands of which at least one is a pair."""
        raise NotImplementedError


@dataclass(frozen=True)
class PairType:
    """The dtype of a pair."""

    pair: type[Pair]
    word: Format

    @property
    def suffix(self) -> str:
        return f"dw{self.word.suffix}"

    @property
    def dtype(self) -> PairType:
        return self

    def __reduce__(self) -> tuple[object, tuple[type[Pair], str]]:
        return operator.getitem, (self.pair, self.word.name)

    def __repr__(self) -> str:
        return f"{self.pair.__name__}[{self.word.name!r}]"


DTypeLike: TypeAlias = npt.DTypeLike | PairType | type[Pair]


def element_type(dtype: DTypeLike, like: object = None) -> Type | PairType:
    """What a user's `dtype` names. A bare class of pairs takes its words' format from `like`."""
    if isinstance(dtype, type) and issubclass(dtype, Pair):
        own = getattr(like.hi if isinstance(like, Pair) else like, "dtype", FLOAT64.dtype)
        return PairType(dtype, promote([FLOAT64 if own.kind in "iuO" else format_of(own), FLOAT32]))
    return dtype if isinstance(dtype, PairType) else type_of(dtype)


def type_tree(element: Type | PairType) -> Type | Pair:
    """A result of that type, with types for leaves."""
    if isinstance(element, PairType):
        return element.pair._from_words(element.word, element.word)
    return element
