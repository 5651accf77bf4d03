"""The exact way for sums in doubt: each term is added, in 32-bit pieces, to a row of digits.

A digit is a signed word, so it takes 2**27 terms with no carry. The flags of `ir.partials` follow
the digits.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from gpufma.backends.llvm.codegen import softfloat, statements
from gpufma.backends.llvm.codegen.emitter import Function, Kind, Module, Register
from gpufma.backends.llvm.codegen.folding import IN_DOUBT
from gpufma.backends.llvm.codegen.rows import BLOCK, Rows, factors, one_term
from gpufma.backends.llvm.codegen.walks import Shared, entry_point
from gpufma.core.rounding import Rounding
from gpufma.core.types import Format
from gpufma.ir.jobs import Sum
from gpufma.ir.partials import LOW_SPECIAL, MINUS, MINUS_INFINITY, NAN, PLUS, PLUS_INFINITY, SPECIAL

_DIGIT = 0xFFFFFFFF
_HALF = 27  # bits; the products of two halves fit a word
_INFINITIES = PLUS_INFINITY | MINUS_INFINITY


class Grid(NamedTuple):
    base: int  # the first digit is worth 2**(32 * base)
    digits: int


def grid_of(job: Sum) -> Grid:
    terms = [[job.factors[k] for k in term] for term in job.terms] + [[fmt] for fmt in job.addends]
    base = min(sum(fmt.least_exponent for fmt in term) for term in terms) // 32
    highest = max(sum(fmt.bias + 2 for fmt in term) for term in terms)
    # Above the highest term, 64 bits take the carries of any number of terms.
    return Grid(base, highest // 32 - base + 4)


def _pieces(
    significands: Sequence[Register], formats: Sequence[Format]
) -> list[tuple[Register, int, int]]:
    """Integers that add up to the product, each with its shift and the most bits that it has."""
    bits = sum(fmt.precision for fmt in formats)
    if bits < 64:
        return [(functools.reduce(operator.mul, significands), 0, bits)]
    (x_high, x_low), (y_high, y_low) = ((x >> _HALF, x & (1 << _HALF) - 1) for x in significands)
    middle = x_high * y_low + x_low * y_high
    return [
        (x, k * _HALF, 2 * _HALF) for k, x in enumerate((x_low * y_low, middle, x_high * y_high))
    ]


def _any(masks: Sequence[Register]) -> Register:
    return functools.reduce(operator.or_, masks)


def _deposit(
    digits: Register,
    grid: Grid,
    term: Sequence[tuple[Register, Format]],
    present: Register,
    is_low: bool,
) -> Register:
    """Add a vector of terms, and give their flags. The flags overrule a special term's digits."""
    lanes, formats = present.kind.lanes, [fmt for _, fmt in term]
    negative = functools.reduce(operator.xor, (x < 0 for x, _ in term))
    significands, steps = zip(*(softfloat.split(*factor) for factor in term))
    position = functools.reduce(operator.add, steps)
    position += sum(fmt.least_exponent for fmt in formats) - 32 * grid.base
    for piece, offset, bits in _pieces(significands, formats):
        signed = present.choose(negative.choose(-piece, piece), 0)
        shift, places = position + offset & 31, (position + offset >> 5) * 8
        upper = signed.shift_signed(shift.like(32) - shift)
        parts = [
            signed << shift & _DIGIT,
            *([upper] if bits <= 32 else [upper & _DIGIT, upper.shift_signed(32)]),
        ]
        for lane in range(lanes):
            first = digits + places.lane(lane)
            for k, part in enumerate(parts):
                first.word(k).store(first.word(k).load() + part.lane(lane))

    magnitudes = [(x & fmt.magnitude, fmt.infinity) for x, fmt in term]
    special = _any([magnitude >= infinity for magnitude, infinity in magnitudes])
    nan = _any([(magnitude > infinity) | magnitude.equals(0) for magnitude, infinity in magnitudes])
    kind = nan.choose(
        position.like(NAN), negative.choose(position.like(MINUS_INFINITY), PLUS_INFINITY)
    )
    flags = special.choose(position.like(LOW_SPECIAL) if is_low else kind, 0)
    return present.choose(flags | negative.choose(position.like(MINUS), PLUS), 0)


def _rounded(job: Sum, digits: Register) -> Register:
    """The bits of a row of digits, as a word."""
    code, grid, fmt, zero = digits.code, grid_of(job), job.result, digits.like(0)

    def carried(k: Register, carry: Register) -> Sequence[Register]:
        return [(digits.word(k).load() + carry).shift_signed(32)]

    flags = digits.word(grid.digits).load()
    count = (flags & SPECIAL).equals(0).choose(zero.like(grid.digits), 0)
    negative = code.loop(0, count, carried, [zero])[0] < 0

    def leading(k: Register, *state: Register) -> Sequence[Register]:
        """`recent` holds the last three digits, above a bit that is set if any before was not 0."""
        carry, recent, head, top = state
        given = digits.word(k).load()
        total = negative.choose(-given, given) + carry
        digit, sticky = total & _DIGIT, (recent & (1 << 33) - 1).differs(0).resized(128)
        recent = digit.resized(128) << 65 | recent >> 32 & -2 | sticky
        is_set = digit.differs(0)
        return total.shift_signed(32), recent, is_set.choose(recent, head), is_set.choose(k, top)

    nothing = code.constant(Kind(128), 0)
    _, _, head, top = code.loop(0, count, leading, [zero, nothing, nothing, zero])
    signs, infinities = flags & (PLUS | MINUS), flags & _INFINITIES
    zero_is_negative = signs >= MINUS if job.rounding == Rounding.DOWN else signs.equals(MINUS)
    negative = head.equals(0).choose(zero_is_negative, negative)
    finite = softfloat.round_pack(
        negative, head, (top + (grid.base - 2)) * 32 - 1, fmt, job.rounding
    )
    infinity = infinities.equals(MINUS_INFINITY).choose(zero.like(fmt.sign), 0) | fmt.infinity
    invalid = infinities.equals(0).choose(zero.like(NAN | LOW_SPECIAL), NAN)
    nan = (flags & invalid).differs(0) | infinities.equals(_INFINITIES)
    return nan.choose(zero.like(fmt.nan), infinities.equals(0).choose(finite, infinity))


def write_digits(module: Module, job: Sum, shared: Shared) -> None:
    """`deposit(plan, arrays, chosen, count, bounds, addends, digits)` adds terms of the listed rows
    to their digits: for each, those between the next two words of `bounds`. `settle(plan, arrays,
    chosen, count, digits)` rounds the digits into the results.
    """
    grid, lanes = grid_of(job), module.processor.vector_bytes // 8
    row_bytes = 8 * (grid.digits + 1)

    def deposit(code: Function, *parameters: Register) -> None:
        plan, arrays, chosen, count, bounds, addends, all_digits = parameters
        rows = Rows(job, shared, plan, arrays)

        def one_row(n: Register) -> None:
            row, digits = chosen.word(n).load(), all_digits + n * row_bytes
            begin, end = (bounds.word(n * 2 + k).load() for k in (0, 1))

            def note(flags: Register) -> None:
                place = digits.word(grid.digits)
                place.store(_any([place.load(), *map(flags.lane, range(flags.kind.lanes))]))

            def block(start: Register) -> None:
                size = (end - start).min(BLOCK)
                addresses = [
                    rows.fetch(k, True, row, start, size, lanes) for k in range(job.varying)
                ]

                def vector(i: Register, flags: Register) -> Sequence[Register]:
                    values = list(zip(factors(code, job, addresses, i, lanes), job.factors))
                    present = code.lane_numbers(lanes) < (size - i).splat(lanes)
                    for k, term in enumerate(job.terms):
                        is_low = k > 0 and len(term) == 2
                        flags |= _deposit(digits, grid, [values[j] for j in term], present, is_low)
                    return [flags]

                note(*code.loop(0, size, vector, [code.constant(Kind(64, lanes), 0)], step=lanes))

            code.loop(begin, end, block, step=BLOCK)
            with code.when(addends.differs(0)):
                for k, fmt in enumerate(job.addends, job.varying):
                    addend = statements.load(rows.fetch(k, False, 0, row, 1, 1), fmt, 1)
                    note(_deposit(digits, grid, [(addend, fmt)], addend.equals(addend), False))

        code.loop(0, count, one_row)

    def settle(code: Function, *parameters: Register) -> None:
        plan, arrays, chosen, count, all_digits = parameters
        rows = Rows(job, shared, plan, arrays)

        def one_row(n: Register) -> None:
            bits = _rounded(job, all_digits + n * row_bytes)
            rows.room(len(job.operands)).store(bits.resized(job.result.width))
            rows.deliver(chosen.word(n).load(), 1)

        code.loop(0, count, one_row)

    entry_point(module, "deposit", 7, deposit)
    entry_point(module, "settle", 5, settle)


def write_prefixes(module: Module, job: Sum, shared: Shared) -> None:
    """`prefixes(plan, arrays, begin, end, length, digits)` adds elements of runs of `length` to the
    digits, one at a time, and rounds those results that are in doubt. Every element is a row of the
    plan. The digits start again from 0 with each run.
    """
    grid, width = grid_of(job), job.result.width

    def write(code: Function, *parameters: Register) -> None:
        plan, arrays, begin, end, length, digits = parameters
        rows, flags = Rows(job, shared, plan, arrays), digits.word(grid.digits)

        def block(start: Register) -> None:
            size = (end - start).min(BLOCK)
            terms, results = rows.fetch(0, False, 0, start, size, 1), rows.recalled(start, size)

            def one(i: Register) -> None:
                with code.when(((start + i) % length).equals(0)):
                    code.loop(0, grid.digits + 1, lambda k: digits.word(k).store(k.like(0)))
                (term,) = one_term(code, job, terms, i)
                met = _deposit(digits, grid, [(term, job.factors[0])], term.equals(term), False)
                flags.store(flags.load() | met.lane(0))
                place = results + i * job.result.itemsize
                with code.when(place.load(Kind(width)).equals(IN_DOUBT)):
                    place.store(_rounded(job, digits).resized(width))

            code.loop(0, size, one)
            rows.deliver(start, size)

        code.loop(begin, end, block, step=BLOCK)

    entry_point(module, "prefixes", 6, write)
