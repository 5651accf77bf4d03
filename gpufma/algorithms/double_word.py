"""`DoubleWord`: a number as the unevaluated sum of two floats."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from gpufma.algorithms import digits, word_arithmetic
from gpufma.algorithms.word_arithmetic import Mixed, Words
from gpufma.array import indexing, labels, reductions
from gpufma.array.array import Array
from gpufma.array.casting import astype
from gpufma.array.elementwise import kernel_of
from gpufma.array.hints import DTypeLike, Operand, RoundingName
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import from_host, is_lazy, to_numpy
from gpufma.array.operations import fma, two_sum, where
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import Use, parse
from gpufma.core.types import (
    FLOAT32,
    FLOAT64,
    Format,
    IntegerType,
    Type,
    format_of,
    promote,
    require_format,
)
from gpufma.ir.pairs import Pair, PairType
from gpufma.ir.trees import leaves, rebuild
from gpufma.ir.values import Value, active, current, is_weak
from gpufma.ops.arithmetic import ADD
from gpufma.ops.casts import float64_words
from gpufma.ops.record import Operation
from gpufma.ops.selection import WHERE
from gpufma.placement.device import Device
from gpufma.placement.selection import DeviceSpec


class DoubleWord(Pair):
    """`hi + lo`, where `hi` is that sum rounded to nearest: about 48 bits over float32, and 106
    over float64. The words are NumPy arrays, Arrays, scalars or a kernel's values.

    `DoubleWord["float32"]` is its dtype, and `gpufma.astype` converts from and to plain floats.
    """

    __module__ = "gpufma"
    __slots__ = ()

    def __init__(self, hi: Operand | str, lo: Operand | None = None) -> None:
        """`lo` must be at most half a last place of `hi`, as `two_sum` and `two_prod` give it.

        Alone, `hi` may also be text, an int, a Fraction or a Decimal, which fills both words.
        """
        if isinstance(hi, str) and lo is None:
            hi = parse(hi)
        if current.trace is not None:
            words = [current.trace.operand(word) for word in (hi, lo) if word is not None]
            fmt = _word_format(_common_format(words))
            self.hi, self.lo = (
                _converted(words[0], fmt) if lo is None else [_word(w, fmt) for w in words]
            )
            return
        labels.require_broadcast_alike(map(labels.axes_of, (hi, lo)))
        given: list[Any] = [
            w if is_weak(w) or isinstance(w, Array) or is_lazy(w) else to_numpy(w)
            for w in (hi, lo)
            if w is not None
        ]
        strong = [w for w in given if not is_weak(w)]
        if (
            lo is not None
            and len(strong) == 2
            and len({(type(w), w.shape, format_of(w.dtype)) for w in given}) == 1
        ):
            _word_format(format_of(given[0].dtype))
            self.hi, self.lo = given
        else:
            pair = _broadcast_words(*given)
            self.hi, self.lo = pair.hi, pair.lo

    def __class_getitem__(cls, dtype: npt.DTypeLike) -> PairType:
        return PairType(cls, _word_format(format_of(dtype)))

    @property
    def ndim(self) -> int:
        return self.hi.ndim

    @property
    def size(self) -> int:
        return self.hi.size

    @property
    def T(self) -> DoubleWord:
        return self._from_words(self.hi.T, self.lo.T)

    def reshape(self, *shape: int | Sequence[int]) -> DoubleWord:
        return self._from_words(self.hi.reshape(*shape), self.lo.reshape(*shape))

    def copy(self) -> DoubleWord:
        return self._from_words(self.hi.copy(), self.lo.copy())

    def to_device(self, device: Device | str | int) -> DoubleWord:
        return self._from_words(self.hi.to_device(device), self.lo.to_device(device))

    def astype(self, dtype: DTypeLike, *, rounding: RoundingName = "nearest_even") -> Any:
        return astype(self, dtype, rounding=rounding)

    def __len__(self) -> int:
        return len(self.hi)

    def __getitem__(self, key: object) -> DoubleWord:
        return self._from_words(self.hi[key], self.lo[key])

    def __setitem__(self, key: object, value: Operand) -> None:
        if indexing.is_basic(key) and self._is_mutable():
            astype(value, self.dtype, out=self[indexing.as_view(key)])
        else:
            self.hi[key], self.lo[key] = leaves(astype(value, self.dtype))

    def __float__(self) -> float:
        return float(self.astype(np.float64))

    def __bool__(self) -> bool:
        return bool(self.hi)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(
            "a DoubleWord is two arrays; take .hi and .lo, or round it with .astype(np.float64)"
        )

    def __format__(self, spec: str) -> str:
        """Of the exact sum, as a float formats. By default, the fewest digits that give it back."""
        if not spec and (isinstance(self.hi, Value) or self.ndim):
            return repr(self)
        if self.size != 1:
            raise TypeError(f"only a DoubleWord of one element takes the format {spec!r}")
        words = [from_host(np.asarray(word).reshape(())) for word in (self.hi, self.lo)]
        return digits.formatted(int(words[0][0]), int(words[1][0]), self.dtype.word, spec)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return f"DoubleWord({self.hi!r}, {self.lo!r})"

    def _operate(self, op: Operation, operands: Sequence[object], out: object = None) -> object:
        return kernel_of(op)._call(operands, {}, out, None)

    def _contract(self, name: str, x: object, y: object) -> object:
        return getattr(reductions, name)(x, y)

    def _is_mutable(self) -> bool:
        return (
            self.hi._is_mutable() if isinstance(self.hi, Array) else isinstance(self.hi, np.ndarray)
        )

    @classmethod
    def _normalised(cls, hi: object, lo: object, device: DeviceSpec) -> DoubleWord:
        out = (hi, lo) if isinstance(hi, np.ndarray | Array) else None
        return cls._from_words(*_normalised(hi, lo, out=out, device=device))

    @classmethod
    def _convert(cls, value: object, target: Type | PairType, rounding: Rounding) -> object:
        if not isinstance(target, PairType):
            return _to_float(_traced(value), target, rounding)
        _require_nearest(rounding)
        return cls._from_words(*_converted(_traced(value), _word_format(target.word)))

    @classmethod
    def _apply(cls, op: Operation, operands: Sequence[object], rounding: Rounding) -> object:
        _require_nearest(rounding)
        values = list(map(_traced, operands))
        mask = [values.pop(0)] if op is WHERE else []
        fmt = _common_format(x.hi if isinstance(x, Pair) else x for x in values)
        # A plain float keeps None for its low word, and so gets the cheaper mixed forms.
        pairs: list[Mixed] = [
            (_word(x, fmt), None) if isinstance(x, Value) and not x.weak else _converted(x, fmt)
            for x in values
        ]
        if op in word_arithmetic.ARITHMETIC:
            return cls._from_words(*word_arithmetic.ARITHMETIC[op](*pairs))
        if op not in word_arithmetic.EXACT:
            raise TypeError(
                f"gpufma has no {op} of a DoubleWord; apply it to x.astype(np.float64), which "
                "rounds x once, or to the words x.hi and x.lo"
            )
        result = word_arithmetic.EXACT[op](*mask, *map(word_arithmetic.filled, pairs))
        return cls._from_words(*result) if isinstance(result, tuple) else result


_normalised = BuiltIn(word_arithmetic.normalised)
_broadcast_words = BuiltIn(lambda *words: DoubleWord(*words))


def _word_format(fmt: Format) -> Format:
    if fmt not in (FLOAT32, FLOAT64):
        raise TypeError(
            f"a DoubleWord's words are float32 or float64, not {fmt}; use float32 itself"
        )
    return fmt


def _require_nearest(rounding: Rounding) -> None:
    if rounding != Rounding.NEAREST_EVEN:
        raise ValueError("DoubleWord arithmetic has no directed rounding")


def _common_format(words: Iterable[object]) -> Format:
    return promote(require_format(w.type) for w in words if isinstance(w, Value) and not w.weak)


def _traced(x: object) -> Any:
    """With the words of a pair, or `x` itself, as operands of the trace."""
    operand = active().operand
    return rebuild(x, map(operand, leaves(x))) if isinstance(x, Pair) else operand(x)


def _word(value: object, fmt: Format, use: Use = Use.NEAREST) -> Value:
    return active().typed(value, fmt, use)


def _converted(value: object, fmt: Format) -> Words:
    """A traced value, a pair of them or a Python scalar as two words of `fmt`."""
    if isinstance(value, Pair):
        if value.hi.type is fmt:
            return value.hi, value.lo
        if fmt is FLOAT64:
            return word_arithmetic.normalised(_word(value.hi, fmt), _word(value.lo, fmt))
        hi = _to_float(value, fmt, Rounding.NEAREST_EVEN)
        return word_arithmetic.normalised(hi, _word((value - hi).hi, fmt))
    value = active().settled(value)
    if isinstance(value, Value) and not value.weak and isinstance(value.type, IntegerType):
        return _converted(DoubleWord._from_words(*two_sum(*float64_words(value))), fmt)
    if isinstance(value, Value) and not value.weak and value.type.itemsize <= fmt.itemsize:
        return _word(value, fmt), _word(0, fmt)
    return word_arithmetic.normalised(_word(value, fmt), _word(value, fmt, Use.RESIDUAL))


def _to_float(pair: Pair, target: Type, rounding: Rounding) -> Value:
    """`hi + lo`, rounded once."""
    trace = active()
    if isinstance(target, IntegerType):
        raise TypeError(
            "a DoubleWord has no cast to an integer; write x.astype(np.float64, "
            f"rounding='toward_zero').astype('{target}'), which is exact up to 2**53"
        )
    if not isinstance(target, Format):
        return pair.hi != 0
    wide = promote([pair.hi.type, target])
    hi, lo = _word(pair.hi, wide), _word(pair.lo, wide)
    if wide is target or rounding != Rounding.NEAREST_EVEN:
        total = trace.apply(ADD, [hi, lo], rounding)
    else:  # rounded to odd first; the midpoint of two neighbours rounds to the even one
        down, up = (trace.apply(ADD, [hi, lo], mode) for mode in (Rounding.DOWN, Rounding.UP))
        total = where(fma(up - down, 0.5, down) == down, up, down)
    return trace.convert(where(lo == 0, hi, total), target, rounding)
