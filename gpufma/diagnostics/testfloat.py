"""Reads the text that Berkeley TestFloat's `testfloat_gen` writes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpufma.backends.reference import exact
from gpufma.core.types import FORMATS, MASK, Bits, Format, Type

_BATCH = 1 << 16
_FORMATS = {fmt.suffix: fmt for fmt in FORMATS.values()}
# TestFloat's names, with ours and the number of operands.
_OPERATIONS = {
    "mulAdd": ("fma", 3), "add": ("add", 2), "sub": ("subtract", 2), "mul": ("multiply", 2),
    "div": ("divide", 2), "sqrt": ("sqrt", 1), "eq": ("equal", 2), "le": ("less_equal", 2),
    "lt": ("less", 2), **{f"to_{suffix}": ("astype", 1) for suffix in _FORMATS},
}  # fmt: skip


class Function(NamedTuple):
    op: str
    arity: int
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
    result: Type = _FORMATS.get(operation.removeprefix("to_"), _FORMATS[suffix])
    return Function(
        *_OPERATIONS[operation],
        _FORMATS[suffix],
        MASK if operation in ("eq", "le", "lt") else result,
    )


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
    digits = [2 * function.source.itemsize] * function.arity + [
        1 if result is MASK else 2 * result.itemsize
    ]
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
