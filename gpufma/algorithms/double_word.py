"""`DoubleWord`: a number as the unevaluated sum of two floats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpufma.algorithms import digits, word_arithmetic
from gpufma.algorithms.word_arithmetic import Words
from gpufma.array import indexing, labels, operations
from gpufma.array.array import Array
from gpufma.array.kernel import BuiltIn
from gpufma.array.operands import from_host, is_lazy, to_numpy
from gpufma.array.operations import fma, where
from gpufma.core.scalars import Use, parse
from gpufma.core.types import (
    FLOAT32,
    FLOAT64,
    Format,
    Rounding,
    format_of,
    promote,
    require_format,
    type_of,
)
from gpufma.ir.structure import MIRRORED, Pair, PairType, leaves, rebuild
from gpufma.ir.tracing import Value, active, current, is_weak


class DoubleWord(Pair):
    """`hi + lo`, where `hi` is that sum rounded to nearest: about 48 bits over float32, and 106
    over float64. The words are NumPy arrays, Arrays, scalars or a kernel's values.

    `DoubleWord["float32"]` is its dtype, and `gpufma.astype` converts from and to plain floats.
    """

    __slots__ = ()

    def __init__(self, hi: Any, lo: Any = None) -> None:
        """`lo` must be at most half a last place of `hi`, as `two_sum` and `two_prod` give it.

        Alone, `hi` may also be text, an int, a Fraction or a Decimal, which fills both words.
        """
        if isinstance(hi, str) and lo is None:
            hi = parse(hi)
        if current.trace is not None:
            words = [current.trace.operand(word) for word in (hi, lo) if word is not None]
            fmt = _word_format(promote(require_format(w.type) for w in words if not is_weak(w)))
            self.hi, self.lo = (
                _converted(words[0], fmt) if lo is None else [_word(w, fmt) for w in words]
            )
            return
        labels.require_broadcast_alike(map(labels.axes_of, (hi, lo)))
        given = [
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

    def __class_getitem__(cls, dtype: Any) -> PairType:
        return PairType(cls, _word_format(format_of(dtype)))

    @property
    def dtype(self) -> PairType:
        return PairType(type(self), format_of(self.hi.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hi.shape

    @property
    def ndim(self) -> int:
        return self.hi.ndim

    @property
    def size(self) -> int:
        return self.hi.size

    @property
    def T(self) -> DoubleWord:
        return self._from_words(self.hi.T, self.lo.T)

    def reshape(self, *shape: Any) -> DoubleWord:
        return self._from_words(self.hi.reshape(*shape), self.lo.reshape(*shape))

    def copy(self) -> DoubleWord:
        return self._from_words(self.hi.copy(), self.lo.copy())

    def to_device(self, device: Any) -> DoubleWord:
        return self._from_words(self.hi.to_device(device), self.lo.to_device(device))

    def astype(self, dtype: Any, *, rounding: str = "nearest_even") -> Any:
        return operations.astype(self, dtype, rounding=rounding)

    def __len__(self) -> int:
        return len(self.hi)

    def __getitem__(self, key: Any) -> DoubleWord:
        return self._from_words(self.hi[key], self.lo[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if indexing.is_basic(key) and self._is_mutable():
            operations.astype(value, self.dtype, out=self[indexing.as_view(key)])
        else:
            pair = operations.astype(value, self.dtype)
            self.hi[key], self.lo[key] = pair.hi, pair.lo

    def __float__(self) -> float:
        return float(self.astype(np.float64))

    def __bool__(self) -> bool:
        return bool(self.hi)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise TypeError(
            "a DoubleWord is two arrays; take .hi and .lo, or round it with .astype(np.float64)"
        )

    def __format__(self, spec: str) -> str:
        """Of the exact sum, as a float formats. By default, the fewest digits that give it back."""
        if not spec and (isinstance(self.hi, Value) or self.ndim):
            return repr(self)
        words = [from_host(np.asarray(word).reshape(())) for word in (self.hi, self.lo)]
        return digits.formatted(int(words[0][0]), int(words[1][0]), self.dtype.word, spec)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return f"DoubleWord({self.hi!r}, {self.lo!r})"

    def _operate(self, op: str, *operands: Any, out: Any = None) -> Any:
        return operations.operate(op, operands, out)

    def _is_mutable(self) -> bool:
        return (
            self.hi._is_mutable() if isinstance(self.hi, Array) else isinstance(self.hi, np.ndarray)
        )

    @classmethod
    def _normalised(cls, hi: Any, lo: Any, device: Any) -> DoubleWord:
        out = (hi, lo) if isinstance(hi, np.ndarray | Array) else None
        return cls._from_words(*_normalised(hi, lo, out=out, device=device))

    @classmethod
    def _lift(cls, value: Any, fmt: Format) -> DoubleWord:
        return cls._from_words(*_converted(value, _word_format(fmt)))

    @classmethod
    def _trace(cls, op: str, operands: Sequence[Any], rounding: Rounding, target: Any) -> Any:
        trace = active()
        values = [
            rebuild(x, map(trace.operand, leaves(x))) if isinstance(x, Pair) else trace.operand(x)
            for x in operands
        ]
        if op == "convert" and not isinstance(target, PairType):
            return _to_float(values[0], target, rounding)
        if rounding != Rounding.NEAREST_EVEN:
            raise ValueError("DoubleWord arithmetic has no directed rounding")
        if op == "convert":
            return cls._from_words(*_converted(values[0], target.word))
        mask = [values.pop(0)] if op == "where" else []
        words = [x.hi if isinstance(x, Pair) else x for x in values]
        fmt = promote(require_format(word.type) for word in words if not is_weak(word))
        # A plain float keeps None for its low word, and so gets the cheaper mixed forms.
        pairs = [
            (_word(x, fmt), None) if isinstance(x, Value) and not x.weak else _converted(x, fmt)
            for x in values
        ]
        if op in MIRRORED:
            op, pairs = MIRRORED[op], pairs[::-1]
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


def _word(value: Any, fmt: Format, use: Use = Use.NEAREST) -> Value:
    trace = active()
    return Value(trace.builder, trace.node(value, fmt, use))


def _converted(value: Any, fmt: Format) -> Words:
    """A traced value, a pair of them or a Python scalar as two words of `fmt`."""
    if isinstance(value, Pair):
        if value.hi.type is fmt:
            return value.hi, value.lo
        if fmt is FLOAT64:
            return word_arithmetic.normalised(_word(value.hi, fmt), _word(value.lo, fmt))
        hi = _to_float(value, fmt.dtype, Rounding.NEAREST_EVEN)
        return word_arithmetic.normalised(hi, _word((value - hi).hi, fmt))
    value = active().operand(value)
    if not is_weak(value) and value.type.itemsize <= fmt.itemsize:
        return _word(value, fmt), _word(0, fmt)
    return word_arithmetic.normalised(_word(value, fmt), _word(value, fmt, Use.RESIDUAL))


def _to_float(pair: Pair, dtype: Any, rounding: Rounding) -> Any:
    """`hi + lo`, rounded once."""
    trace, target = active(), type_of(dtype)
    if not isinstance(target, Format):
        return pair.hi != 0
    wide = promote([pair.hi.type, target])
    hi, lo = _word(pair.hi, wide), _word(pair.lo, wide)
    if wide is target or rounding != Rounding.NEAREST_EVEN:
        total = trace.apply("add", [hi, lo], rounding)
    else:  # rounded to odd first; the midpoint of two neighbours rounds to the even one
        down, up = (trace.apply("add", [hi, lo], mode) for mode in (Rounding.DOWN, Rounding.UP))
        total = where(fma(up - down, 0.5, down) == down, up, down)
    return trace.apply("convert", [where(lo == 0, hi, total)], rounding, dtype)
