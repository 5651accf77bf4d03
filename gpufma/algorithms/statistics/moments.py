"""The count, the sum and the sum of squares of rows; and a statistic from those, in fractions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpufma.array import reducing
from gpufma.array.axes import Places
from gpufma.array.masking import or_neutral
from gpufma.array.operands import Shaped
from gpufma.array.reducing import Launch, Prepared, Request
from gpufma.array.reductions import count_nonzero
from gpufma.backends.reference.rounding import round_partial
from gpufma.core import scalars
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import round_ratio
from gpufma.core.types import FLOAT64, Format, IntegerType
from gpufma.ir.jobs import Sum
from gpufma.ir.pairs import Pair
from gpufma.ir.partials import LOW_SPECIAL, SPECIAL, Partial, merged
from gpufma.ir.tracing import trace_function
from gpufma.ir.trees import leaves
from gpufma.ir.values import Value
from gpufma.ops.casts import float64_words
from gpufma.placement.selection import DeviceSpec

# A root of this many bits, rounded to odd, rounds as the exact one does: to a word, or to two that
# may lie at the two ends of the range.
_ROOT_BITS, _PAIR_ROOT_BITS = 60, 2200


# Of sums: in float64, or as a `Partial` that may state errors, or as one without.
Form: TypeAlias = Literal["rounded", "close", "exact"]


# A numerator and a denominator. Over 0, a positive number is infinite, and any other is NaN.
Ratio: TypeAlias = tuple[int, int]


class Statistic(NamedTuple):
    name: str  # "mean", "var", "std" or "norm"
    ddof: Fraction
    result: Format
    pair: type[Pair] | None
    rounding: Rounding

    @property
    def powers(self) -> tuple[int, ...]:
        """Of the elements, whose sums it needs."""
        return {"mean": (1,), "norm": (2,)}.get(self.name, (1, 2))

    @property
    def types(self) -> Format | Pair:
        return self.pair._from_words(self.result, self.result) if self.pair else self.result


def _float_words(words: Sequence[Value], mask: Value | None, mode: Rounding) -> list[Value]:
    """An integer of 64 bits needs two."""
    x = words[0]
    if not isinstance(x.type, Format):
        is_long = isinstance(x.type, IntegerType) and x.type.width == 64
        words = float64_words(x) if is_long else [x.astype(np.float64)]
    return [word if mask is None else or_neutral(word, mask, mode) for word in words]


def _prepare(
    request: Request, kept: int, arrays: int, power: int, mode: Rounding, form: Form
) -> tuple[Prepared, Sequence[Places]]:
    """The arguments are the terms, any mask, and addends."""
    given = request.arguments
    found = reducing.over_axes(request, tuple(range(kept, len(given[0].shape))), False)
    places = [found.places[0] if k < arrays else tuple(range(kept)) for k in range(len(given))]
    words = [word for x, own in zip(given, places) for word in x.words(own, FLOAT64, ())]
    addends, count = len(given) - arrays, len(given[0].types)

    def terms(*values: Value) -> list[Value]:
        return _float_words(values[:count], values[count] if arrays > 1 else None, mode)

    program = trace_function(terms, [word.type for word in words[: len(words) - addends]]).program
    products = tuple(itertools.product(range(len(program.outputs)), repeat=power))
    launch = Launch(
        Sum(program, products, (FLOAT64,) * addends, FLOAT64, mode), words, found, request
    )
    return launch if form == "rounded" else partial(launch.partial_sums, form == "close"), places


class Rows(NamedTuple):
    """The terms, and any mask of the same shape. After the `kept` axes come those of one row."""

    arrays: Sequence[Shaped]
    kept: int
    device: DeviceSpec

    @property
    def shape(self) -> Shape:
        return self.arrays[0].shape[: self.kept]

    @property
    def length(self) -> int:
        return math.prod(self.arrays[0].shape[self.kept :])

    def at(self, key: tuple[object, ...]) -> Rows:
        """The key indexes the kept axes."""
        parts = [x[key] for x in self.arrays]
        return Rows(parts, self.kept + parts[0].ndim - self.arrays[0].ndim, self.device)

    def counts(self) -> int | Bits:
        if len(self.arrays) == 1:
            return self.length
        axes = tuple(range(self.kept, self.arrays[1].ndim))
        return np.asarray(count_nonzero(self.arrays[1], axes, device=self.device))

    def sums(
        self, power: int, mode: Rounding, addends: Sequence[object] = (), form: Form = "rounded"
    ) -> Any:
        """Of a power of the terms. No row is empty."""
        options = self.kept, len(self.arrays), power, mode, form
        return reducing.run(
            "a statistic", _prepare, [*self.arrays, *addends], self.device, *options
        )


def _root(top: int, bottom: int, bits: int) -> Ratio:
    """Rounded to odd."""
    shift = max(bits - (top.bit_length() - bottom.bit_length()) // 2, 0)
    root = math.isqrt((top << 2 * shift) // bottom)
    return root | (root * root * bottom != top << 2 * shift), 1 << shift


@dataclass
class Moments:
    statistic: Statistic
    counts: Bits  # in the shape of the results
    sums: list[Partial]  # for each of the statistic's powers
    side: int = 0  # the direction in which the sums' errors move the result

    @staticmethod
    def of(statistic: Statistic, rows: Rows, form: Form = "exact") -> Moments:
        size = math.prod(rows.shape)
        sums = [
            rows.sums(power, statistic.rounding, form=form)
            if size * rows.length
            else Partial.zero(size)
            for power in statistic.powers
        ]
        return Moments(statistic, np.full(rows.shape, rows.counts()), sums)

    def __add__(self, other: Moments) -> Moments:
        sums = [merged(list(pair)).carried() for pair in zip(self.sums, other.sums)]
        return Moments(self.statistic, self.counts + other.counts, sums)

    def at_both_ends(self) -> list[Moments]:
        """Exact moments whose statistics enclose the true ones; one set if there are no errors."""
        if not any(sums.errors for sums in self.sums):
            return [self]
        return [replace(self, side=side) for side in (-1, 1)]

    def _totals(self, sums: Partial, power: int, exponent: int) -> list[int]:
        """In units of `2**(power * exponent)`. A variance falls as the first sum leaves 0."""
        totals, side, shift = sums.integers(), self.side, 32 * sums.base - power * exponent
        if sums.errors and power == 1 and len(self.sums) == 2:
            totals = [
                max(abs(total) - side * error, 0) for total, error in zip(totals, sums.errors)
            ]
        elif sums.errors:
            totals = [total + side * error for total, error in zip(totals, sums.errors)]
        return [total << shift for total in totals]

    def _ratios(self) -> list[Ratio]:
        """Of the results, for finite sums."""
        (name, ddof, _, pair, _), powers = self.statistic, self.statistic.powers
        exponent = min(0, *(32 * sums.base // power for sums, power in zip(self.sums, powers)))
        totals = [self._totals(sums, power, exponent) for sums, power in zip(self.sums, powers)]
        counts, (less, per) = self.counts.ravel().tolist(), ddof.as_integer_ratio()
        if name == "mean":
            return [(total, n << -exponent) for total, n in zip(totals[0], counts)]
        if name == "norm":
            ratios = [(total, 1 << -2 * exponent) for total in totals[0]]
        else:
            ratios = [
                ((n * squares - total * total) * per, n * max(n * per - less, 0) << -2 * exponent)
                for n, total, squares in zip(counts, *totals)
            ]
        if name == "var":
            return ratios
        # Only the lower end of an interval can be negative.
        bits = _PAIR_ROOT_BITS if pair else _ROOT_BITS
        return [
            _root(top, bottom, bits) if min(top, bottom) > 0 else (top, bottom)
            for top, bottom in ratios
        ]

    def finished(self) -> list[Bits]:
        """The words of the results."""
        (name, _, fmt, pair, mode), first, ratios = self.statistic, self.sums[0], self._ratios()
        highs = [
            round_ratio(top, bottom, fmt, mode)[0]
            if bottom
            else fmt.infinity
            if top > 0
            else fmt.nan
            for top, bottom in ratios
        ]
        words = [np.array(highs, fmt.bits)]
        # An infinity, a NaN and the sign of a zero are those of the sum.
        is_special = first.flags & (SPECIAL | LOW_SPECIAL) != 0
        as_summed = is_special | [name == "mean" and bottom > 0 == top for top, bottom in ratios]
        if as_summed.any():
            summed = round_partial(first, fmt, mode) if name in ("mean", "norm") else fmt.nan
            words[0] = np.where(as_summed, summed, words[0])
        if pair:
            rests = zip((Fraction(top, bottom or 1) for top, bottom in ratios), words[0].tolist())
            words.append(np.array([scalars.residual_bits(*each, fmt) for each in rests], fmt.bits))
        floats = [word.view(fmt.dtype).reshape(self.counts.shape) for word in words]
        return leaves(pair._normalised(*floats, "host")) if pair else floats  # type: ignore[call-arg]
