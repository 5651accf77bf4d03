"""Assembles the stages of segments, scans and bins. Their operands are contiguous."""

from __future__ import annotations

from typing import Literal

from gpufma.backends.wgpu.codegen import rows
from gpufma.backends.wgpu.codegen.library import link
from gpufma.backends.wgpu.codegen.packets import Operand
from gpufma.backends.wgpu.codegen.sum_shader import TOTALS, accumulating, grid_of, settling
from gpufma.backends.wgpu.codegen.templates import Binding, Shader, render, written
from gpufma.core.types import UINT32, IntegerType
from gpufma.ir.jobs import Binned, Segmented, Sum

# Terms: of a chunk of segments or a piece of a scan, of a part of such a piece, and of a piece of
# integers.
PIECE, PART, INTEGER_PIECE = 512, 128, 64

KEYS_EACH = 16  # invocation
LANES = 4  # terms start at a multiple of this in their buffers

_OF_TILE = ("segments", "first", "length", "terms", "offsets_offset", "result_offset")


def _operands(job: Sum, lanes: int, int64: bool) -> tuple[list[Operand], tuple[str, ...]]:
    """With the uniforms that every stage which adds terms has."""
    operands = [
        rows.operand(k, element, lanes, lanes > 1 and k < job.varying, int64)
        for k, element in enumerate(job.operands)
    ]
    return operands, ("invocations", "weave", *rows.geometry_names(len(operands), 0))


def segment_shaders(job: Segmented, int64: bool) -> tuple[Shader, Shader, Shader]:
    """For short segments, for the chunks of long ones, and to round those."""
    total = job.total
    operands, common = _operands(job.total, LANES if len(job.total.terms) == 1 else 1, int64)
    names, offsets = (*common, *_OF_TILE, "tasks", "searched"), Binding("offsets", "u32")
    context = {"offsets": job.offsets, "chunk": PIECE}
    results = written("results", total.result)
    return (
        accumulating("segments/short", total, operands, [offsets, results], names, **context),
        accumulating("segments/chunks", total, operands, [offsets, TOTALS], names, **context),
        settling("segments/settle", total, (*_OF_TILE, "rows"), 1, **context),
    )


def prefix_shader(job: Sum, on_digits: bool, int64: bool) -> Shader:
    operands, common = _operands(job, 1 if on_digits else LANES, int64)
    bindings = [Binding("totals", "i32"), written("misses", UINT32), written("results", job.result)]
    names = (*common, "length", "pieces", "parts", "continues", "result_offset")
    # Above the terms, a window has room for the carries of a piece, the prefix and a sign.
    spare = 32 * grid_of(job).window_words - job.factors[0].precision
    sizes = {"reach": spare - 11, "below_anchor": spare - 48, "piece": PIECE, "part": PART}
    return accumulating(
        "scan/prefixes", job, operands, bindings, names, on_digits=on_digits, **sizes
    )


def integer_scan_shader(element: IntegerType, first: bool) -> Shader:
    names = ("invocations", "offset", "length", "inner", "pieces", "flags")
    text = render(
        "entry/scan/integers.wgsl",
        parameters=names,
        element=element,
        first=first,
        piece=INTEGER_PIECE,
    )
    return Shader(link(text, {}), names, (True, True))


def bin_shader(job: Binned, stage: Literal["count", "rank", "move"]) -> Shader:
    """It binds the keys and the counts; then the ranks; then the weights and their sorted copy."""
    names: tuple[str, ...] = (
        "invocations",
        "count",
        "first",
        "copies",
        "stretch_bits",
        "keys_offset",
    )
    weights, moves = job.total and job.total.operands[0], stage == "move"
    bindings = [
        Binding("keys", "u32"),
        Binding("counts", "u32" if moves else "atomic<u32>", not moves),
    ]
    if stage != "count":
        bindings.append(Binding("ranks", "u32", not moves))
    if moves and weights:
        names += ("weights_offset", "sorted_first", "sorted_count")
        bindings += Binding("weights", "u32"), written("sorted", weights)
    text = render(
        "entry/bins.wgsl",
        parameters=names,
        bindings=bindings,
        stage=stage,
        keys=job.keys,
        weights=weights,
        each=KEYS_EACH,
    )
    return Shader(text, names, tuple(binding.writable for binding in bindings))
