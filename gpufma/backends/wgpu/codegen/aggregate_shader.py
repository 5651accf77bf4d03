"""Assembles the shader of a maximum, minimum, any, all or integer sum from
shaders/entry/aggregate/.
"""

from __future__ import annotations

from typing import NamedTuple

from gpufma.backends.wgpu.codegen import rows
from gpufma.backends.wgpu.codegen.library import link, specialise
from gpufma.backends.wgpu.codegen.templates import Shader, literal, render
from gpufma.core.types import Format, IntegerType
from gpufma.ir.jobs import Aggregate


class AggregateForm(NamedTuple):
    """With several `lanes`, a row's elements lie side by side, from a multiple of `lanes`."""

    job: Aggregate
    rank: int  # of the rows
    lanes: int


class AggregateParams(NamedTuple):
    """The uniforms before `rows.geometry`."""

    rows: int
    length: int  # of a row
    result_offset: int
    pieces: int  # so many neighbouring rows are the pieces of a longer one
    first_piece: int
    remainder: int  # the elements at the end of a piece that belong to the next, if there is one


def _keys(job: Aggregate) -> str:
    if isinstance(whole := job.result, IntegerType):
        ends = {"add": 0, "max": whole.least, "min": whole.greatest}
        flipped = literal(whole.bits_of(ends[job.how]), whole)
        return render("entry/aggregate/integer_keys.wgsl", job=job, flipped=flipped)
    if not isinstance(fmt := job.result, Format):
        return render("entry/aggregate/mask_keys.wgsl", job=job)
    all_ones = literal((1 << fmt.width) - 1, fmt)
    return specialise(render("entry/aggregate/float_keys.wgsl", job=job, all_ones=all_ones), fmt)


def aggregate_shader(form: AggregateForm, int64: bool) -> Shader:
    """It binds the operand, and then the results."""
    job, rank, lanes = form
    operand = rows.operand(0, job.operands[0], lanes, lanes > 1, int64)
    parameters = (*AggregateParams._fields, *rows.geometry_names(1, rank))
    main = render(
        "entry/aggregate/fold.wgsl",
        job=job,
        parameters=parameters,
        operand=operand,
        rank=rank,
        each_lane=[rows.applied(job.program, [operand.lane(k)]) for k in range(lanes)],
    )
    return Shader(link(f"{_keys(job)}\n{main}", {}), parameters, (False, True))
