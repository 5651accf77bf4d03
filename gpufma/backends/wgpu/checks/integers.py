"""Canaries for the integer builtins and operators that our shaders use, on their edge values.

A translator that is wrong for one value in four billion passes any shader's own check.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from gpufma.backends.memory import Resident
from gpufma.backends.wgpu.codegen.library import identifiers
from gpufma.backends.wgpu.codegen.templates import Shader, render
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.errors import ShaderFault, require_same
from gpufma.backends.wgpu.runtime.staging import Chunk, stream
from gpufma.core.binary import Bits
from gpufma.core.types import FLOAT32, FLOAT64


class _Operands(NamedTuple):
    """As in shaders/entry/integer_canary.wgsl, but Python's integers, which do not wrap."""

    x: Bits
    y: Bits
    p: Bits
    q: Bits
    n: Bits


def _bit_length(x: Bits) -> Bits:
    return np.array([value.bit_length() for value in x])


# WGSL, and its meaning.
_Table = dict[str, Callable[[_Operands], Bits]]

_OF_BOTH_WIDTHS: _Table = {
    "x + y": lambda v: v.x + v.y,
    "x - y": lambda v: v.x - v.y,
    "p + q": lambda v: v.p + v.q,
    "p - q": lambda v: v.p - v.q,
    "x & ~y": lambda v: v.x & ~v.y,
    "x | y": lambda v: v.x | v.y,
    "x ^ y": lambda v: v.x ^ v.y,
    "x << n": lambda v: v.x << v.n,
    "x >> n": lambda v: v.x >> v.n,
    "x == y": lambda v: v.x == v.y,
    "p < q": lambda v: v.p < v.q,
    "u32(x)": lambda v: v.x & 0xFFFFFFFF,
    "min(p, q)": lambda v: np.minimum(v.p, v.q),
    "max(p, q)": lambda v: np.maximum(v.p, v.q),
    "select(x, y, p > q)": lambda v: np.where(v.p > v.q, v.y, v.x),
}
_ATOMICS: _Table = {
    "atomicAdd": lambda v: v.x + v.y,
    "atomicAnd": lambda v: v.x & v.y,
    "atomicOr": lambda v: v.x | v.y,
}
_OF_WORDS: _Table = {
    "x * y": lambda v: v.x * v.y,
    "p * q": lambda v: v.p * v.q,
    "x / (y | 1u)": lambda v: v.x // (v.y | 1),
    "x % (y | 1u)": lambda v: v.x % (v.y | 1),
    "p << n": lambda v: v.p << v.n,
    "p >> n": lambda v: v.p >> v.n,
    "x < y": lambda v: v.x < v.y,
    "min(x, y)": lambda v: np.minimum(v.x, v.y),
    "max(x, y)": lambda v: np.maximum(v.x, v.y),
    "clamp(x, n, 0x80000000u)": lambda v: np.clip(v.x, v.n, 1 << 31),
    "clamp(p, -9, 63)": lambda v: np.clip(v.p, -9, 63),
    "abs(p >> 1u)": lambda v: abs(v.p >> 1),
    "countLeadingZeros(x)": lambda v: 32 - _bit_length(v.x),
    "firstTrailingBit(x)": lambda v: _bit_length(v.x & -v.x) - 1,
}
TABLES = {32: _OF_BOTH_WIDTHS | _OF_WORDS | _ATOMICS, 64: _OF_BOTH_WIDTHS}


def _edges(width: int) -> list[int]:
    """Both ends, both sides of the sign bit and of the middle, and two irregular values."""
    powers = [1, 1 << 5, 1 << width // 2, 1 << width - 1, 1 << width]
    near = {(power + step) % (1 << width) for power in powers for step in (-2, -1, 0)}
    return sorted({*near, 0x9E3779B97F4A7C15 >> 64 - width, 0x2545F4914F6CDD1D >> 64 - width})


@cache
def faults(context: Context, width: int) -> dict[str, str]:
    """For each expression of `TABLES[width]` that the adapter gets wrong, what it does."""
    table, element = TABLES[width], FLOAT32 if width == 32 else FLOAT64
    pairs = np.array(list(itertools.product(_edges(width), repeat=2)), element.bits).T
    x, y = pairs.astype(object)
    p, q = pairs.astype(f"i{element.itemsize}").astype(object)
    actual = np.empty((len(table), len(x)), element.bits)
    atomics = list(_ATOMICS.keys() & table.keys())
    source = render("entry/integer_canary.wgsl", width=width, expressions=table, atomics=atomics)
    try:
        pipeline = context.compile(Shader(source, ("count",), (False, True)))
    except ShaderFault as fault:
        return dict.fromkeys(table, str(fault))

    def launch(sources: list[Resident], targets: list[Resident]) -> None:
        windows = [array.window() for array in (*sources, *targets)]
        context.dispatch(pipeline, [len(x)], windows, len(x), 20 * len(table))

    stream(context, [Chunk([(pairs, element)], [(actual, element)], launch)])
    found, operands = {}, _Operands(x, y, p, q, y & width - 1)
    for (text, meaning), results in zip(table.items(), actual):
        expected = (meaning(operands).astype(object) % (1 << width)).astype(element.bits)
        try:
            require_same(results, expected, list(pairs))
        except ShaderFault as fault:
            found[text] = str(fault)
    return found


def check(context: Context, source: str) -> None:
    """Raise a ShaderFault if WGSL uses a builtin that fails, or a width whose operators do."""
    used = set(identifiers(source))
    for width in (32, 64) if used & {"i64", "u64"} else (32,):
        for text, fault in faults(context, width).items():
            builtin = re.match(r"\w{3,}", text)
            if builtin is None or builtin[0] in used:
                raise ShaderFault(f"needs {width}-bit `{text}`, which {fault}")
