"""Reads and checks the cases that Berkeley TestFloat's `testfloat_gen` writes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpufma.array import operations
from gpufma.array.casting import astype
from gpufma.array.operands import from_host
from gpufma.backends.reference import exact
from gpufma.core.binary import Bits
from gpufma.core.rounding import RoundingName
from gpufma.core.types import FORMATS, MASK, Format, Type
from gpufma.diagnostics.tally import Tally
from gpufma.ops.arithmetic import ADD, CONVERT, DIVIDE, FMA, MULTIPLY, SQRT, SUBTRACT
from gpufma.ops.comparisons import EQUAL, LESS, LESS_EQUAL
from gpufma.ops.record import Operation
from gpufma.placement.device import Device

_BATCH = 1 << 16
_FORMATS = {fmt.suffix: fmt for fmt in FORMATS.values()}
# By TestFloat's names.
_OPERATIONS = {
    "mulAdd": FMA, "add": ADD, "sub": SUBTRACT, "mul": MULTIPLY, "div": DIVIDE, "sqrt": SQRT,
    "eq": EQUAL, "le": LESS_EQUAL, "lt": LESS, **{f"to_{suffix}": CONVERT for suffix in _FORMATS},
}  # fmt: skip


class Function(NamedTuple):
    op: Operation
    source: Format
    result: Type


class Batch(NamedTuple):
    function: Function
    lines: tuple[int, ...]
    operands: Bits
    expected: Bits


def function_named(name: str) -> Function:
    suffix, _, operation = name.partition("_")
    if suffix not in _FORMATS or operation not in _OPERATIONS:
        raise ValueError(
            f"unknown function {name!r}; give one of {', '.join(_FORMATS)}, then _, then one of "
            + ", ".join(_OPERATIONS)
        )
    op, source = _OPERATIONS[operation], _FORMATS[suffix]
    if op is CONVERT:
        return Function(op, source, _FORMATS[operation.removeprefix("to_")])
    return Function(op, source, op.rule(op.operand_types(source)).result)


def _guessed(number: int, line: str, fmt: Format | None) -> Function:
    """Only mulAdd has three operands, and the width of its fields gives the format."""
    fields = line.split()
    suffix = fmt.suffix if fmt else f"f{4 * len(fields[0])}"
    if len(fields) != 5 or suffix not in _FORMATS:
        raise ValueError(
            f"line {number}: {line.strip()[:80]!r} is no mulAdd case (a, b, c, result, flags); "
            "for another operation, name it, as in --function f32_add"
        )
    return function_named(f"{suffix}_mulAdd")


def read(text: Iterable[str], function: Function | None, fmt: Format | None) -> Iterator[Batch]:
    """Each line holds the operands, the result and the flags, in hex. The flags are not checked."""
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    batch = list(itertools.islice(lines, _BATCH))
    if not batch:
        raise ValueError("the input holds no test case, so nothing was verified")
    function = function or _guessed(*batch[0], fmt)
    result = function.result
    digits = [2 * function.source.itemsize for _ in function.op.parameters]
    digits.append(1 if result is MASK else 2 * result.itemsize)
    pattern = re.compile(
        r"\s+".join(f"([0-9a-fA-F]{{{n}}})" for n in digits) + r"\s+[0-9a-fA-F]{2}"
    )
    while batch:
        rows = []
        for number, line in batch:
            match = pattern.fullmatch(line.strip())
            if match is None:
                raise ValueError(
                    f"line {number}: expected hex fields of {', '.join(map(str, digits))} and 2 "
                    f"digits, not {line.strip()[:100]!r}"
                )
            rows.append([int(field, 16) for field in match.groups()])
        table = np.array(rows, np.uint64).T
        expected = table[-1].astype(result.bits)
        if isinstance(result, Format):  # which NaN it is differs between platforms
            exact.canonical(expected, result)
        yield Batch(
            function, tuple(n for n, _ in batch), table[:-1].astype(function.source.bits), expected
        )
        batch = list(itertools.islice(lines, _BATCH))


def check(tally: Tally, batch: Batch, device: Device, rounding: RoundingName) -> None:
    op, source, result = batch.function
    operands = batch.operands.view(batch.function.source.dtype)
    if op is CONVERT:
        name, actual = "astype", astype(operands[0], result.dtype, rounding=rounding, device=device)
    else:
        options = {"rounding": rounding} if op.rounded else {}
        name, actual = op.name, getattr(operations, op.name)(*operands, **options, device=device)
    got, label = from_host(actual)[0], f"{source} {name} {rounding}"
    tally.compare(label, list(batch.operands), got, batch.expected, batch.lines)
