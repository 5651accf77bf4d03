"""How a reduction takes in a vector of elements. Each lane has a state of its own."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Protocol, TypeAlias

from gpufma.backends.llvm.codegen.emitter import Function, Kind, Register
from gpufma.backends.llvm.codegen.formats import (
    NEAREST,
    canonical,
    isnan,
    narrowed_sum,
    order,
    power_of_two,
    two_sum,
    widen,
)
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64, MASK, Format, IntegerType
from gpufma.ir.jobs import Aggregate, Sum

State: TypeAlias = Sequence[Register]


class Fold(Protocol):
    @property
    def itemsize(self) -> int:
        """Of each part of a lane's state."""

    def empty(self, code: Function, lanes: int) -> State: ...

    def added(self, state: State, values: Sequence[Register], present: Register | None) -> State:
        """`values` are the outputs of the job's program. Only `present` lanes count."""

    def merged(self, state: State, other: State) -> State: ...

    def result(self, state: State, addends: Sequence[Register]) -> tuple[Register, Register]:
        """The bits, and the mask of those that are in doubt."""


class AggregateFold:
    """The state is a sum, or the greatest key. Keys sort as the values do, or in reverse."""

    def __init__(self, job: Aggregate) -> None:
        self._job, self.itemsize = job, job.result.itemsize
        self._sign = 1 << 8 * self.itemsize - 1
        self._least = 0 if job.how == "add" else self._sign

    def empty(self, code: Function, lanes: int) -> State:
        return [code.constant(Kind(8 * self.itemsize, lanes), self._least)]

    def _directed(self, x: Register) -> Register:
        """Its own inverse."""
        element, how = self._job.result, self._job.how
        if isinstance(element, IntegerType) and not element.signed and how != "add":
            x ^= self._sign
        return ~x if how == "min" else x

    def added(self, state: State, values: Sequence[Register], present: Register | None) -> State:
        (x,), fmt = values, self._job.result
        if isinstance(fmt, Format):
            key = isnan(x, fmt).choose(x.like(fmt.magnitude), self._directed(order(x, fmt)))
        else:
            key = self._directed(x).resized(8 * self.itemsize)
        return self.merged(state, [present.choose(key, self._least) if present else key])

    def merged(self, state: State, other: State) -> State:
        return [state[0] + other[0] if self._job.how == "add" else state[0].max(other[0])]

    def result(self, state: State, addends: Sequence[Register]) -> tuple[Register, Register]:
        (key,), fmt = state, self._job.result
        if isinstance(fmt, Format):
            return canonical(order(self._directed(key), fmt), fmt), key.differs(key)
        return self._directed(key.equals(1) if fmt is MASK else key), key.differs(key)


def levels_to_round(job: Sum) -> int:
    """So many sums nearly always settle a rounding. With an addend, most is expected to cancel."""
    return 1 + (job.result is FLOAT64) + bool(job.addends)


def levels_to_hold(job: Sum) -> int:
    """So many sums are exact for most data: they hold a term, and 75 more bits."""
    return -(-(sum(job.factors[k].precision for k in job.terms[0]) + 75) // FLOAT64.precision)


class SumFold:
    """An estimate in float64, which knows its own error.

    The state is a few sums, and then a bound. Each sum takes the rounding errors of the one before,
    which TwoSum gives exactly, and the bound adds up the magnitudes of what the last one loses. So
    the exact sum is within twice the bound of those sums, and is their sum if the bound is 0. A
    special term or an overflow makes the bound NaN.
    """

    itemsize = 8

    def __init__(self, job: Sum, levels: int, has_fma: bool) -> None:
        self._job, self._levels, self._has_fma = job, levels, has_fma

    def empty(self, code: Function, lanes: int) -> State:
        """The first sum stays -0 for as long as every term is."""
        kind = Kind(64, lanes, True)
        return [code.constant(kind, bits) for bits in (FLOAT64.sign, *[0] * self._levels)]

    def _with(self, state: State, term: Register, level: int = 0) -> State:
        *sums, bound = state
        for k in range(level, len(sums)):
            sums[k], term = two_sum(sums[k], term)
        return [*sums, bound + abs(term)]

    def _product_error(self, state: State, x: Register, y: Register, product: Register) -> State:
        """It is exact unless its last place lies below the subnormals."""
        if not self._has_fma:
            return [*state[:-1], product.like(FLOAT64.nan)]
        *sums, bound = self._with(state, x.code.rounded("fma", x.kind, x, y, -product), 1)
        tiny = (abs(product) < power_of_two(-968)) & x.differs(0) & y.differs(0)
        return [*sums, bound + tiny.choose(product.like(FLOAT64.min_normal), 0)]

    def _with_term(self, state: State, factors: Sequence[Register], is_exact: bool) -> State:
        """`is_exact` says that float64 holds the product."""
        product = functools.reduce(operator.mul, factors)
        state = self._with(state, product)
        return state if is_exact else self._product_error(state, factors[0], factors[1], product)

    def added(self, state: State, values: Sequence[Register], present: Register | None) -> State:
        formats, before = self._job.factors, state
        wide = [widen(x, fmt, 64) for x, fmt in zip(values, formats)]
        for term in self._job.terms:
            is_exact = len(term) == 1 or all(formats[k] is not FLOAT64 for k in term)
            state = self._with_term(state, [wide[k] for k in term], is_exact)
        return [present.choose(*pair) for pair in zip(state, before)] if present else state

    def merged(self, state: State, other: State) -> State:
        for level, term in enumerate(other):
            state = self._with(state, term, level)
        return state

    def result(self, state: State, addends: Sequence[Register]) -> tuple[Register, Register]:
        fmt, mode, code = self._job.result, self._job.rounding, state[0].code
        for x, own in zip(addends, self._job.addends):
            state = self._with(state, widen(x, own, 64))
        first, *others, bound = state
        high, low = first, first.like(0)
        for term in others:
            high, error = two_sum(high, term)
            low, bound = self._with([low, bound], error)
        # The second part covers the rounding of low - reach and of low + reach.
        reach = bound.equals(0).choose(bound, bound + bound + abs(low) * power_of_two(-51))
        ends = low - reach, low + reach
        code.round(mode)
        lower, upper = (narrowed_sum(high, end, fmt) for end in ends)
        code.round(NEAREST)
        doubtful = lower.differs(upper) | ~(reach < FLOAT64.infinity)
        is_zero = high.equals(-low) & bound.equals(0)
        if mode == Rounding.DOWN:  # only the signs of all terms can tell which zero it is
            return lower, doubtful | is_zero
        zero = first.bits().equals(FLOAT64.sign).choose(lower.like(fmt.sign), 0)
        return is_zero.choose(zero, lower), doubtful


class RoughFold(SumFold):
    """As two sums, in half of the operations, with a bound that is never 0.

    The second sum takes the errors by plain additions. Each of those errs by at most 2**-53 of its
    result, which is at most that sum before and after together. The first bound covers all
    underflow.
    """

    def __init__(self, job: Sum, has_fma: bool) -> None:
        super().__init__(job, 2, has_fma)

    def empty(self, code: Function, lanes: int) -> State:
        high, low, _ = super().empty(code, lanes)
        return [high, low, low.like(power_of_two(-1000))]

    def _with_term(self, state: State, factors: Sequence[Register], is_exact: bool) -> State:
        if not self._has_fma:
            return super()._with_term(state, factors, is_exact)
        (high, low, bound), product = state, functools.reduce(operator.mul, factors)
        fma = functools.partial(product.code.rounded, "fma", product.kind)
        high, error = two_sum(high, product)
        low += error if is_exact else error + fma(*factors, -product)
        return [high, low, fma(abs(low), low.like(power_of_two(-51)), bound)]
