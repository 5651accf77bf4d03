"""Runs the probe's own shaders. They are not checked, since their faults are the findings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpufma.backends.wgpu.codegen import records
from gpufma.backends.wgpu.codegen.templates import Shader, render
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.staging import get, put
from gpufma.core.binary import Bits
from gpufma.core.types import Type


class Params(NamedTuple):
    zero: int
    size: int  # the number of cases, or of iterations


def source(name: str, **settings: object) -> str:
    """A shader of shaders/entry/, after the declaration of its `params`."""
    uniform = "@group(0) @binding(0) var<uniform> params: Params;\n"
    return "\n".join([records.declaration(Params), uniform, render(f"entry/{name}", **settings)])


def run(
    context: Context,
    code: str | bytes,
    inputs: Sequence[Bits],
    result: Bits,
    element: Type,
    size: int,
) -> Bits:
    """Fills `result`, with one invocation for each place on its last axis."""
    wgsl, spirv = (code, b"") if isinstance(code, str) else ("", code)
    shader = Shader(wgsl, Params._fields, (*(False for _ in inputs), True), False, spirv)
    arrays = [*(put(context, x, element) for x in inputs), context.empty(result.shape, element)]
    words, windows = records.words(Params(zero=0, size=size)), [x.window() for x in arrays]
    context.dispatch(context.compile(shader), words, windows, result.shape[-1], 0)
    get(context, arrays[-1], result)
    return result
