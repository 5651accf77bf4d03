"""The canary of an include: its functions on hard cases, against the host's answers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpufma.backends.protocol import run
from gpufma.backends.reference.backend import REFERENCE
from gpufma.backends.wgpu.checks import formulas
from gpufma.backends.wgpu.codegen.plans import Plans
from gpufma.backends.wgpu.codegen.templates import render
from gpufma.core.binary import Bits
from gpufma.core.types import INDEX, MASK, Format, Type
from gpufma.export.functions import Functions
from gpufma.export.signatures import trace_for_export
from gpufma.ir.jobs import Map
from gpufma.ir.program import Loop
from gpufma.ir.slicing import loop_counts, nest_of

_ORDINARY, _HARD = 10, 20
# Of the loops in one call. All calls together must stay within Mesa's 65,535.
_ITERATIONS = 100


class _Check(NamedTuple):
    rows: list[list[int]]
    call: str
    conditions: list[str]


def _inputs(functions: Functions, operands: Sequence[Bits]) -> list[Bits]:
    """Of the program. The host takes one count for all elements."""
    types = functions.exported.program.input_types
    inputs = [
        np.array(bits, element.bits) if position is None else operands[position]
        for (position, bits), element in zip(functions.exported.sources, types)
    ]
    return [x.ravel()[:1].reshape(()) if t is INDEX else x for x, t in zip(inputs, types)]


def _is_short(functions: Functions, operands: Sequence[Bits]) -> bool:
    program = functions.exported.program
    iterations = nest_of(program, lambda statement: isinstance(statement, Loop))
    return iterations.total(loop_counts(program, _inputs(functions, operands))) <= _ITERATIONS


def _check(functions: Functions, operands: Sequence[Bits]) -> _Check:
    count = len(operands[0]) if operands else 1
    results = [np.empty(count, element.bits) for element in functions.result.types]
    run(REFERENCE, Map(functions.exported.program), _inputs(functions, operands), results)
    places = itertools.count()

    def read(element: Type) -> str:
        words = [f"row[{next(places)}]" for _ in range(element.words)]
        if element is MASK:
            return f"({words[0]} != 0u)"
        return words[0] if element.words == 1 else f"vec2({', '.join(words)})"

    call = functions.call([read(element) for element in functions.operand_types])
    conditions = [
        f"{part} == {read(element)}"
        if element.words == 1
        else f"u64_is_zero({part} ^ {read(element)})"
        for part, element in zip(functions.result.parts("result"), functions.result.types)
    ]
    columns = [
        column.astype(np.uint64) >> shift & 0xFFFFFFFF
        for column in (*operands, *results)
        for shift in range(0, 8 * column.itemsize, 32)
    ]
    return _Check(np.transpose(columns).tolist(), call, conditions)


def _operand(element: Type, position: int) -> Bits:
    seed, row = divmod(position, 3)
    rows = element.ordinary_cases(_ORDINARY, seed), element.hard_cases(_HARD, seed)
    return np.hstack(rows)[row]


def _telling_operands(fmt: Format) -> list[Bits]:
    """Some cases for each flaw of hardware, first those where fusing and the error term show."""
    batch = formulas.batch_of(fmt)
    fused, _, unfused, error = batch.expected
    telling = (fused != unfused) & (error & fmt.magnitude != 0)
    order = np.random.default_rng(0).permutation(len(telling))
    order = order[np.argsort(~telling[order], kind="stable")]
    chosen = [order[batch.groups[order] == group][:_ORDINARY] for group in np.unique(batch.groups)]
    return list(batch.operands[:, np.concatenate(chosen)])


def declarations(offered: Sequence[Functions], plans: Plans, prefix: str) -> Iterator[str]:
    """`plans` has the formats that use hardware. The probe's formulas run in those too, and stand
    in for a function that loops too long.
    """
    checks, formats = [], dict.fromkeys(plans)
    for functions in offered:
        operands = [_operand(t, k) for k, t in enumerate(functions.operand_types)]
        if _is_short(functions, operands):
            checks.append(_check(functions, operands))
        else:
            formats |= dict.fromkeys(functions.exported.program.formats)
    for fmt in formats:
        (exported,) = trace_for_export(formulas.formulas, fmt.dtype)
        functions = Functions(exported, f"{prefix}_canary")
        yield from functions.bits_form(plans)
        checks.append(_check(functions, _telling_operands(fmt)))
    yield render("entry/exported_canary.wgsl", prefix=prefix, checks=checks)
