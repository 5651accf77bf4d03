"""The cases of a self-check, with the reference's answers. Each back end lays them out its way."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from gpufma.backends.protocol import run
from gpufma.backends.reference import evaluator
from gpufma.backends.reference.backend import REFERENCE
from gpufma.core import cases
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.types import INDEX, LENGTH, MASK, Format, Type
from gpufma.ir.jobs import Aggregate, Binned, Reduction, Scan, Segmented, Sum
from gpufma.ir.program import Program

ORDINARY, HARD = 544, 128  # cases of a map, in this order
ROWS = 4 * cases.SUM_FAMILY
# No packet or vector divides these lengths of rows.
_SHORT_SUM, _SHORT_AGGREGATE = 7, 35

_sums = lru_cache(maxsize=64)(cases.sums)


class Trial(NamedTuple):
    inputs: list[Bits]
    expected: list[Bits]
    signal: int


@cache
def _triples(element: Type, seed: int) -> Bits:
    ordinary = element.ordinary_cases(ORDINARY, seed)
    # The first few also serve as scalars, of which few are tried. Floats get full significands.
    if isinstance(fmt := element, Format):
        random = np.random.default_rng(seed)
        ordinary[:, :2] |= random.integers(fmt.min_normal, size=(3, 2), dtype=fmt.bits) | 1
        # First operands within 1 keep long formulas finite.
        first = ordinary[0, ::2]
        first[...] = first & (fmt.sign | (fmt.min_normal - 1)) | (fmt.one - fmt.min_normal)
    elif element is not MASK:  # these divide with a remainder, and shift by less than a word
        ordinary[:, :2] = 13, 5
    return np.hstack([ordinary, element.hard_cases(HARD, seed)])


def _column(program: Program, position: int, turns: int) -> Bits:
    element = program.input_types[position]
    if element is INDEX:
        return np.full(ORDINARY + HARD, turns, INDEX.bits)
    if element is LENGTH:  # so that every table fits among the ordinary cases
        axes = max(1, *(each.table_axes for each in program.inputs))
        return np.full(ORDINARY + HARD, int(ORDINARY ** (1 / axes)), LENGTH.bits)
    return _triples(element, position // 3 % 16)[position % 3]


def map_trials(
    program: Program, scalars: Collection[int], turns: int, same_as: Mapping[int, int] | None = None
) -> list[Trial]:
    """Each loop takes `turns`. An input in `same_as` has the values of another.

    Scalars are the same for a whole run, so they take turns: ordinary ones, then a hard one.
    """
    types, same_as = program.input_types, same_as or {}
    columns = [_column(program, same_as.get(k, k), turns) for k in range(len(types))]
    chosen = (
        [0, 1, ORDINARY // 2, ORDINARY]
        if any(types[k] not in (INDEX, LENGTH) for k in scalars)
        else [0]
    )
    # The reference runs all trials at once, a row for each.
    rows = [x[chosen, np.newaxis] if k in scalars else x for k, x in enumerate(columns)]
    plain, count = program.with_signal_as_output, len(program.outputs)
    expected = [np.empty((len(chosen), ORDINARY + HARD), t.bits) for t in plain.output_types]
    evaluator.run(plain, rows, expected)
    return [
        Trial(
            [x[case, ...] if k in scalars else x for k, x in enumerate(columns)],
            [x[n] for x in expected[:count]],
            sum(int(np.bitwise_or.reduce(x[n])) for x in expected[count:]),
        )
        for n, case in enumerate(chosen)
    ]


def _hard_rows(element: Type, length: int, seed: int = 0) -> Bits:
    """A new array of `ROWS` rows. Floats are hard to sum."""
    if isinstance(element, Format):
        return _sums(element, length, seed).copy()
    return element.hard_cases(ROWS * length, seed)[0].reshape(ROWS, length)


def _rows_of_sum(job: Sum) -> list[Bits]:
    operands = [_hard_rows(element, _SHORT_SUM, k) for k, element in enumerate(job.operands)]
    # In the first two families the first operand alone decides, so that its sums stay hard.
    for k, element in enumerate(job.operands):
        if k and isinstance(element, Format):
            multiplies = k in job.terms[0] if job.program.is_identity else k < job.varying
            operands[k][: ROWS // 2] = element.one if multiplies else 0
    return [x if k < job.varying else x[:, 0] for k, x in enumerate(operands)]


def _rows_of_aggregate(job: Aggregate, k: int, element: Type) -> Bits:
    masks = np.eye(ROWS, _SHORT_AGGREGATE, k, bool) == (job.how == "max")  # one decides, or none
    if element is MASK:
        return masks
    rows, sign = _hard_rows(element, _SHORT_AGGREGATE, k), 1 << 8 * element.itemsize - 1
    rows[::3] |= sign
    rows[1::3] &= sign - 1
    zeros = rows & sign * isinstance(element, Format)
    return np.where(masks, rows | 1, zeros) if job.result is MASK else rows


def reduction_trials(job: Reduction, length: int) -> list[list[Bits]]:
    """The operands of `ROWS` short rows, and of eight of those, repeated to exceed `length`."""
    if isinstance(job, Sum):
        short = _rows_of_sum(job)
    else:
        short = [_rows_of_aggregate(job, *each) for each in enumerate(job.operands)]
    repeats = length // short[0].shape[1] + 1
    return [short, [np.tile(x[:: ROWS // 8], repeats if x.ndim > 1 else 1) for x in short]]


def _of_scan(job: Scan, length: int) -> list[tuple[list[Bits], Shape]]:
    (short,), (long,) = reduction_trials(job.total, length)
    laid_out = [short[..., np.newaxis], short.T[np.newaxis], long[::3, :, np.newaxis]]
    return [([np.ascontiguousarray(x)], x.shape) for x in laid_out]


def _of_segments(job: Segmented, length: int) -> list[tuple[list[Bits], Shape]]:
    """Short rows end to end, with empty segments among them; and long rows, cut unevenly."""
    found: list[tuple[list[Bits], Shape]] = []
    for operands in reduction_trials(job.total, 3 * length):
        rows, size = operands[0].shape
        ends = np.arange(rows + 1) * size
        is_short = size == _SHORT_SUM
        offsets = (
            np.sort([*ends, *ends[::9]]) if is_short else np.array([2, 5, length + 9, size - 1])
        )
        shape = (1 if is_short else 2, len(offsets) - 1)
        varying = [
            x.reshape(1, -1) if is_short else x[1:6:4] for x in operands[: job.total.varying]
        ]
        addends = [np.resize(x, shape) for x in operands[job.total.varying :]]
        found.append(([*varying, *addends, offsets.astype(job.offsets.bits)], shape))
    return found


def _of_bins(job: Binned) -> list[tuple[list[Bits], Shape]]:
    """Every second group is empty."""
    order = np.random.default_rng(0).permutation(ROWS * _SHORT_SUM)
    weights = [x.ravel()[order] for x in (_rows_of_sum(job.total) if job.total else ())]
    return [([*weights, (order // _SHORT_SUM * 2).astype(job.keys.bits)], (2 * ROWS,))]


def group_fault(
    job: Scan | Segmented | Binned, length: int, compute: Callable[[list[Bits], Bits], None]
) -> str | None:
    """What `compute` gets wrong, if anything. It fills a result, also from rows above `length`."""
    if isinstance(job, Binned):
        trials = _of_bins(job)
    else:
        trials = _of_scan(job, length) if isinstance(job, Scan) else _of_segments(job, length)
    for operands, shape in trials:
        expected = np.empty(shape, job.result.bits)
        run(REFERENCE, job, operands, [expected])
        actual = ~expected
        compute(operands, actual)
        if fault := difference(actual.ravel(), expected.ravel()):
            return fault
    return None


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
