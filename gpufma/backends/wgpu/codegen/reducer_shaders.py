"""Shaders for reductions, and the grid on which exact sums lie."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from gpufma.backends.wgpu.codegen import library
from gpufma.backends.wgpu.codegen.packets import Operand
from gpufma.backends.wgpu.codegen.templates import Binding, Shader, literal, numbered, render
from gpufma.core.types import FLOAT64, Format, promote
from gpufma.ir import jobs
from gpufma.ir.jobs import Extreme, Sum

# So that a 16-bit digit in an i32 cannot overflow, and Mesa's 65,535 iterations suffice.
MAX_TERMS_PER_INVOCATION = 1 << 12
MAX_SEGMENTS = 1 << 14

_MARGIN = 4  # zero digits below the grid, which rounding may read
_FLAGS = ("NAN", "PLUS_INFINITY", "MINUS_INFINITY", "PLUS", "MINUS", "LOW_SPECIAL")


class Grid(NamedTuple):
    """See shaders/entry/sum.wgsl."""

    working: Format  # every factor is widened to it
    products: bool
    pad: int  # zero bits below each factor, which u128_product needs
    unit: int  # the exponent of position 0, a multiple of 32
    origin: int  # the position of the least term
    term_words: int
    term_digits: int
    places: int  # words across which terms may differ within a window
    depth: int  # how far a window reaches below its anchor, less up to 15 bits
    size: int
    digits: int


@cache
def grid_of(job: Sum) -> Grid:
    working = promote(job.operands)
    factors = max(map(len, job.terms))
    pad = 7 if factors == 2 and working is FLOAT64 else 0
    bits = factors * (working.precision + pad)
    least = factors * (working.least_exponent - pad)
    unit = (least - 16 * _MARGIN) & ~31
    # The low words of double words lie a precision further down.
    lower = (len(job.terms) > 1) * factors * (working.precision + 4)
    places = 2 + -(-lower // 32)
    # A window has room for the carries of 2**15 terms, and a sign.
    size = max(-(-(bits + 32 * places + 16) // 32), 3)
    highest = least - unit + factors * working.max_field
    # Above the highest window, 64 bits take the carries of any number of terms.
    digits = highest // 16 + 2 * size + 4
    return Grid(
        working, factors == 2, pad, unit, least - unit, -(-bits // 32), -(-(bits + 15) // 16),
        places, 32 * places - 32, size, digits + digits % 2,
    )  # fmt: skip


def _geometry(operands: int, rank: int) -> list[str]:
    names = ["invocations", "tasks", "rows", "length", "weave", "share", "addends", "result_offset"]
    names += numbered("length", rank)
    for name in numbered("x", operands):
        names += [f"{name}_offset", *numbered(f"{name}_stride", rank), f"{name}_step"]
    return names


class SumForm(NamedTuple):
    """Terms come `lanes` at a time; if `packed`, side by side, from a multiple of `lanes`."""

    job: Sum
    stage: str
    rank: int = 0  # of the rows
    lanes: int = 1
    packed: bool = False


class ExtremeForm(NamedTuple):
    """With several `lanes`, a row's elements lie side by side, from a multiple of `lanes`."""

    job: Extreme
    rank: int
    lanes: int


def sum_shader(form: SumForm, int64: bool = False) -> Shader:
    job, stage, rank, lanes, packed = form
    grid = grid_of(job)
    operands = [
        Operand(
            name,
            fmt,
            "dense" if packed and k < job.varying else "strided",
            lanes,
            name,
            int64=int64,
        )
        for k, (name, fmt) in enumerate(zip(numbered("x", len(job.operands)), job.operands))
        if stage != "settle"
    ]
    bindings = [Binding(x.name, x.element) for x in operands]
    if stage != "whole":
        bindings.append(Binding("totals", "i32" if stage == "settle" else "atomic<i32>", True))
    if stage != "segment":
        bindings.append(Binding("results", "", True))
    parameters = ["rows", "result_offset"] if stage == "settle" else _geometry(len(operands), rank)
    text = render(
        "entry/sum.wgsl",
        **grid._asdict(),
        margin=_MARGIN,
        stage=stage,
        parameters=parameters,
        bindings=bindings,
        flags={name: getattr(jobs, name) for name in _FLAGS},
        operands=operands,
        varying=operands[: job.varying],
        addends=operands[job.varying :],
        operand_formats=dict.fromkeys((*job.operands, grid.working)),
        one=literal(grid.working.one, grid.working),
        terms=job.terms,
        result=job.result,
        rounding=job.rounding,
        rank=rank,
        lanes=lanes,
    )
    return Shader(library.link(text, {}), tuple(parameters), tuple(b.writable for b in bindings))


def extreme_shader(form: ExtremeForm, int64: bool) -> Shader:
    job, rank, lanes = form
    parameters, element = _geometry(1, rank), job.operand
    text = render(
        "entry/extreme.wgsl",
        parameters=parameters,
        type=element,
        result=job.result,
        operand=Operand(
            "x0", element, "dense" if lanes > 1 else "strided", lanes, "x0", int64=int64
        ),
        lanes=lanes,
        all_ones=literal((1 << 8 * element.itemsize) - 1, element),
        greatest=job.greatest,
        rank=rank,
    )
    return Shader(library.link(text, {}), tuple(parameters), (False, True))
