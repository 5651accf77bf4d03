"""Assembles the shader of a maximum, minimum, any or all from shaders/entry/extreme/."""

from __future__ import annotations

from typing import NamedTuple

from gpufma.backends.wgpu.codegen import rows
from gpufma.backends.wgpu.codegen.library import link, specialise
from gpufma.backends.wgpu.codegen.templates import Shader, literal, render
from gpufma.core.types import Format
from gpufma.ir.jobs import Extreme


class ExtremeForm(NamedTuple):
    """With several `lanes`, a row's elements lie side by side, from a multiple of `lanes`."""

    job: Extreme
    rank: int  # of the rows
    lanes: int


class ExtremeParams(NamedTuple):
    """The uniforms before `rows.geometry`."""

    rows: int
    length: int  # of a row
    result_offset: int


def _keys(job: Extreme) -> str:
    if not isinstance(fmt := job.result, Format):
        return render("entry/extreme/mask_keys.wgsl", job=job)
    all_ones = literal((1 << fmt.width) - 1, fmt)
    return specialise(render("entry/extreme/float_keys.wgsl", job=job, all_ones=all_ones), fmt)


def extreme_shader(form: ExtremeForm, int64: bool) -> Shader:
    """It binds the operand, and then the results."""
    job, rank, lanes = form
    operand = rows.operand(0, job.operands[0], lanes, lanes > 1, int64)
    parameters = (*ExtremeParams._fields, *rows.geometry_names(1, rank))
    main = render(
        "entry/extreme/fold.wgsl",
        job=job,
        parameters=parameters,
        operand=operand,
        rank=rank,
        each_lane=[rows.applied(job.program, [operand.lane(k)]) for k in range(lanes)],
    )
    return Shader(link(f"{_keys(job)}\n{main}", {}), parameters, (False, True))
