"""Assembles the stages of an exact sum from shaders/entry/sum/, and derives their grid."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from gpufma.backends.wgpu.codegen import rows
from gpufma.backends.wgpu.codegen.library import link, specialise
from gpufma.backends.wgpu.codegen.packets import Operand
from gpufma.backends.wgpu.codegen.templates import Binding, Shader, literal, render, written
from gpufma.core.types import FLOAT64, Format, promote
from gpufma.ir import partials
from gpufma.ir.jobs import Sum

# With these, a 16-bit digit in an i32 cannot overflow, and Mesa's 65,535 iterations suffice.
MAX_TERMS_PER_INVOCATION = 1 << 12
MAX_SEGMENTS = 1 << 14

_MARGIN = 4  # zero digits below the least term, which rounding may read
_FLAGS = ("NAN", "PLUS_INFINITY", "MINUS_INFINITY", "PLUS", "MINUS", "LOW_SPECIAL")

Stage: TypeAlias = Literal["whole", "segment"]


class Grid(NamedTuple):
    """The positions on which every term of a job is an integer."""

    working: Format  # every factor is widened to it
    products: bool
    pad: int  # zero bits below each factor, which u128_product needs
    unit: int  # the exponent of position 0, a multiple of 32
    origin: int  # the position of the least term
    term_words: int
    term_digits: int  # after a shift of up to 15 bits
    places: int  # words across which terms may differ within a window
    window_words: int
    digits: int  # an even number


@lru_cache(maxsize=256)
def grid_of(job: Sum) -> Grid:
    working = promote((*job.factors, *job.addends))
    factors = max(map(len, job.terms))
    pad = 7 if factors == 2 and working is FLOAT64 else 0
    bits = factors * (working.precision + pad)
    least = factors * (working.least_exponent - pad)
    unit = (least - 16 * _MARGIN) & ~31
    # The low words of double words lie a precision further down.
    lower = (len(job.terms) > 1) * factors * (working.precision + 4)
    places = 2 + -(-lower // 32)
    # A window has room for the carries of 2**15 terms, and a sign.
    window_words = max(-(-(bits + 32 * places + 16) // 32), 3)
    highest = least - unit + factors * working.max_field
    # Above the highest window, 64 bits take the carries of any number of terms.
    digits = highest // 16 + 2 * window_words + 4
    return Grid(
        working=working,
        products=factors == 2,
        pad=pad,
        unit=unit,
        origin=least - unit,
        term_words=-(-bits // 32),
        term_digits=-(-(bits + 15) // 16),
        places=places,
        window_words=window_words,
        digits=digits + digits % 2,
    )


class SumForm(NamedTuple):
    """Terms come `lanes` at a time; if `packed`, side by side, from a multiple of `lanes`."""

    job: Sum
    stage: Stage
    rank: int  # of the rows
    lanes: int
    packed: bool


class SumParams(NamedTuple):
    """The uniforms of the stages "whole" and "segment", before `rows.geometry`."""

    invocations: int
    tasks: int  # at most 32 for each invocation
    rows: int
    length: int  # of a row
    weave: int  # how many neighbouring tasks take turns along a row
    share: int  # the most packets of a segment
    addends: int  # 1 if they count in this dispatch
    result_offset: int


class SettleParams(NamedTuple):
    rows: int
    result_offset: int


def _part(name: str, job: Sum, **context: object) -> str:
    return render(f"entry/{name}.wgsl", job=job, grid=grid_of(job), **context)


def _linked(job: Sum, *parts: str) -> str:
    flags = {name: getattr(partials, name) for name in _FLAGS}
    return link("\n".join([_part("sum/grid", job, margin=_MARGIN, flags=flags), *parts]), {})


def _rounding(job: Sum) -> str:
    return specialise(_part("sum/round", job), job.result)


def _terms(job: Sum) -> list[str]:
    working = grid_of(job).working
    formats = dict.fromkeys((*job.factors, *job.addends, working))
    return [
        specialise(_part("sum/term", job, one=literal(working.one, working)), working),
        *(specialise(_part("sum/factor", job, fmt=fmt), fmt) for fmt in formats),
    ]


TOTALS = Binding("totals", "atomic<i32>", True)


def accumulating(
    template: str,
    job: Sum,
    operands: Sequence[Operand],
    bindings: Sequence[Binding],
    parameters: tuple[str, ...],
    **context: object,
) -> Shader:
    """A stage that extends sum/accumulate.wgsl. It binds the operands, and then `bindings`."""
    varying, lanes, places = operands[: job.varying], operands[0].lanes, grid_of(job).places
    main = _part(
        template,
        job,
        parameters=parameters,
        operands=operands,
        bindings=bindings,
        lanes=lanes,
        each_lane=[rows.applied(job.program, [x.lane(k) for x in varying]) for k in range(lanes)],
        any_lane=rows.applied(job.program, [x.any_lane("lane") for x in varying]),
        **{"reach": 32 * places, "below_anchor": 32 * (places - 1), **context},
    )
    source = _linked(job, *_terms(job), "" if TOTALS in bindings else _rounding(job), main)
    return Shader(source, parameters, (*[False] * len(operands), *(b.writable for b in bindings)))


def sum_shader(form: SumForm, int64: bool) -> Shader:
    """It binds the operands, and then the results or the totals."""
    job, stage, rank, lanes, packed = form
    operands = [
        rows.operand(k, element, lanes, packed and k < job.varying, int64)
        for k, element in enumerate(job.operands)
    ]
    parameters = (*SumParams._fields, *rows.geometry_names(len(operands), rank))
    target = written("results", job.result) if stage == "whole" else TOTALS
    return accumulating(f"sum/{stage}", job, operands, [target], parameters, rank=rank)


def settling(
    template: str, job: Sum, parameters: tuple[str, ...], read: int, **context: object
) -> Shader:
    """A stage that extends sum/settle.wgsl. It binds the totals, the results, and `read` others."""
    main = _part(template, job, parameters=parameters, **context)
    return Shader(_linked(job, _rounding(job), main), parameters, (True, True, *[False] * read))


def settle_shader(job: Sum) -> Shader:
    return settling("sum/settle", job, SettleParams._fields, 0)
