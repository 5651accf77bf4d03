"""The cases of a self-check, with the reference's answers. Each back end lays them out its way."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from gpufma.backends.protocol import run
from gpufma.backends.reference import evaluator
from gpufma.backends.reference.backend import REFERENCE
from gpufma.core import cases
from gpufma.core.binary import Bits
from gpufma.core.types import INDEX, MASK, Format, Type
from gpufma.ir.jobs import Extreme, Reduction, Sum
from gpufma.ir.program import Program

ORDINARY, HARD = 544, 128  # cases of a map, in this order
ROWS = 4 * cases.SUM_FAMILY
# No packet or vector divides these lengths of rows.
_SHORT_SUM, _SHORT_EXTREME = 7, 35

_sums = lru_cache(maxsize=64)(cases.sums)


class Trial(NamedTuple):
    inputs: list[Bits]
    expected: list[Bits]


@cache
def _triples(fmt: Format, seed: int) -> Bits:
    """Half of the ordinary ones have a first operand within 1, which keeps long formulas finite."""
    ordinary = cases.ordinary(fmt, ORDINARY, seed)
    # The first few have full significands: they also serve as scalars, of which few are tried.
    ordinary[:, :2] |= (
        np.random.default_rng(seed).integers(fmt.min_normal, size=(3, 2), dtype=fmt.bits) | 1
    )
    first = ordinary[0, ::2]
    first[...] = first & (fmt.sign | (fmt.min_normal - 1)) | (fmt.one - fmt.min_normal)
    return np.hstack([ordinary, cases.hard(fmt, HARD, seed)])


def _column(element: Type, position: int, turns: int) -> Bits:
    if isinstance(element, Format):
        return _triples(element, position // 3 % 16)[position % 3]
    if element is INDEX:
        return np.full(ORDINARY + HARD, turns, INDEX.bits)
    return np.random.default_rng(position).random(ORDINARY + HARD) < 0.5


def map_trials(
    program: Program, scalars: Collection[int], turns: int, same_as: Mapping[int, int] | None = None
) -> list[Trial]:
    """Each loop takes `turns`. An input in `same_as` has the values of another.

    Scalars are the same for a whole run, so they take turns: ordinary ones, then a hard one.
    """
    types, same_as = program.input_types, same_as or {}
    columns = [_column(element, same_as.get(k, k), turns) for k, element in enumerate(types)]
    chosen = [0, 1, ORDINARY // 2, ORDINARY] if any(types[k] is not INDEX for k in scalars) else [0]
    # The reference runs all trials at once, a row for each.
    rows = [x[chosen, np.newaxis] if k in scalars else x for k, x in enumerate(columns)]
    expected = [np.empty((len(chosen), ORDINARY + HARD), t.bits) for t in program.output_types]
    evaluator.run(program, rows, expected)
    return [
        Trial(
            [x[case, ...] if k in scalars else x for k, x in enumerate(columns)],
            [x[n] for x in expected],
        )
        for n, case in enumerate(chosen)
    ]


def _hard_rows(element: Type, length: int, seed: int = 0) -> Bits:
    """A new array of `ROWS` rows: floats that are hard to sum, or else zeros and ones."""
    if isinstance(element, Format):
        return _sums(element, length, seed).copy()
    return np.random.default_rng(seed).integers(0, 2, (ROWS, length)).astype(element.bits)


def _rows_of_sum(job: Sum) -> list[Bits]:
    operands = [_hard_rows(element, _SHORT_SUM, k) for k, element in enumerate(job.operands)]
    # In the first two families the first operand alone decides, so that its sums stay hard.
    for k, element in enumerate(job.operands):
        if k and isinstance(element, Format):
            multiplies = k in job.terms[0] if job.program.is_identity else k < job.varying
            operands[k][: ROWS // 2] = element.one if multiplies else 0
    return [x if k < job.varying else x[:, 0] for k, x in enumerate(operands)]


def _rows_of_extreme(job: Extreme) -> list[Bits]:
    (element,) = job.operands
    masks = np.eye(ROWS, _SHORT_EXTREME, dtype=bool) == job.greatest  # one element decides, or none
    if not isinstance(element, Format):
        return [masks]
    rows = _hard_rows(element, _SHORT_EXTREME)
    rows[::3] |= element.sign
    rows[1::3] &= element.magnitude
    return [np.where(masks, rows | 1, rows & element.sign) if job.result is MASK else rows]


def reduction_trials(job: Reduction, length: int) -> list[list[Bits]]:
    """The operands of `ROWS` short rows, and of eight of those, repeated to exceed `length`."""
    short = _rows_of_sum(job) if isinstance(job, Sum) else _rows_of_extreme(job)
    repeats = length // short[0].shape[1] + 1
    return [short, [np.tile(x[:: ROWS // 8], repeats if x.ndim > 1 else 1) for x in short]]


def reduced(job: Reduction, operands: Sequence[Bits]) -> Bits:
    """The reference's result for each row."""
    results = np.empty(len(operands[0]), job.result.bits)
    run(REFERENCE, job, operands, [results])
    return results


def in_hex(bits: Bits) -> str:
    words = " ".join(f"{int(word):#0{2 + 2 * bits.itemsize}x}" for word in bits.ravel()[:8])
    return f"[{words}{' ...' * (bits.size > 8)}]" if bits.ndim else words


def difference(actual: Bits, expected: Bits, operands: Sequence[Bits] = ()) -> str | None:
    """Describes the first wrong one of a vector of results, if there is one."""
    wrong = np.flatnonzero(actual != expected)
    if not len(wrong):
        return None
    given = ", ".join(in_hex(x[wrong[0]] if x.ndim else x) for x in operands[:6])
    return (
        f"gave {in_hex(actual[wrong[0]])} in place of {in_hex(expected[wrong[0]])}"
        + f" for {given}" * bool(given)
        + f" ({len(wrong):,} of {len(actual):,} test results are wrong)"
    )
