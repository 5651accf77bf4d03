"""The complete shader for a program, its plans and the layout of its operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpufma.backends.wgpu.codegen import costs, library
from gpufma.backends.wgpu.codegen.inline import Body, inline
from gpufma.backends.wgpu.codegen.layout import MAX_LANES, Layout
from gpufma.backends.wgpu.codegen.packets import Operand
from gpufma.backends.wgpu.codegen.plans import Plans, careful_plans, variant_of
from gpufma.backends.wgpu.codegen.steps import table_driven
from gpufma.backends.wgpu.codegen.templates import Binding, Shader, numbered, render
from gpufma.core.types import Bits, Format
from gpufma.ir.program import LEAVES, Program

_SHORT = 1_000  # instructions


class CodeLimits(NamedTuple):
    """Instruction counts that a shader compiler gets through in a second or two."""

    vector: int  # of code for more than the fewest lanes
    inline: int
    # Long native kernels may take longer: this much for each operation, up to the next.
    per_operation: int
    of_any_length: int


# More for each operation, as widened ones need, makes SwiftShader's compiler run out of memory.
USUAL_LIMITS = CodeLimits(6_000, 8_000, 18, 28_000)
# FXC takes (instructions / 1,600)**2 seconds, however the code is arranged in blocks.
FXC_LIMITS = CodeLimits(1_000, 2_000, 10, 7_000)


class KernelShader(NamedTuple):
    shader: Shader
    lanes: int
    bindings: tuple[tuple[str, int], ...]  # ("in", k), ("out", k), ("state", 0) or ("steps", 0)
    steps: Bits | None
    state_words: int  # for each packet
    hardware_formats: tuple[Format, ...]
    instructions: list[int]  # of each node for one element, if that takes every path
    code_size: int  # in instructions


def _careful(
    program: Program,
    plans: Plans,
    inputs: Sequence[Operand],
    lanes: int,
    int64: bool,
    limits: CodeLimits,
) -> tuple[Body, Bits | None]:
    """Code for a few lanes that is exact for every input, and its table of steps if it has one."""

    def load(k: int, lane: int) -> str:
        return inputs[k].any_lane(f"lane{lane}")

    plans = careful_plans(plans)
    # Lanes that are taken together overlap in time. Adapters without u64 get the least code:
    # SwiftShader compiles it slowly, and pays for one turn even where there is no risk.
    together, limit = (4, limits.inline) if plans else (2, 4_500) if int64 else (1, _SHORT)
    together, size = min(together, lanes), sum(costs.inlined(program, plans))
    while together * size > limit:
        together //= 2
    if together:
        return inline(program, plans, together, load), None
    return table_driven(program, load)


def _lanes(program: Program, layout: Layout, size: int, limits: CodeLimits) -> tuple[int, bool]:
    """Elements for each invocation, and whether straight-line code for them compiles in time."""
    stored = [
        n.type for n, how in zip(program.inputs, layout.access) if how not in ("uniform", "table")
    ]
    sizes = [element.itemsize for element in (*stored, *program.output_types)]
    fewest = max(4 // min(sizes), 1)
    lanes = max(16 // max(sizes), 4)
    if "runs" in layout.access:  # a packet costs one more read, which a long one spreads
        lanes = MAX_LANES
    if program.loops or size > _SHORT:
        lanes = 4  # as the step budget assumes
    while lanes > fewest and (layout.narrow or lanes * size > limits.vector):
        lanes //= 2
    operations = sum(node.op not in LEAVES for node in program.nodes)
    limit = min(limits.per_operation * operations, limits.of_any_length)
    return lanes, lanes * size <= max(limits.inline, limit)


def _operands(
    program: Program, layout: Layout, lanes: int, int64: bool
) -> tuple[list[Operand], list[Operand]]:
    inputs, saved, first_word = [], [], 0
    for k, (node, how) in enumerate(zip(program.inputs, layout.access)):
        if how == "saved":
            saved.append(Operand(f"in{k}", node.type, how, lanes, "state", first_word))
            inputs.append(saved[-1])
            first_word += saved[-1].word_count
        elif how.startswith("out"):
            alike = "strided" if int(how[3:]) in layout.scattered else "dense"
            inputs.append(Operand(f"in{k}", node.type, alike, lanes, how, int64=int64))
        else:
            inputs.append(Operand(f"in{k}", node.type, how, lanes, f"in{k}", int64=int64))
    own = program.output_types[: len(program.outputs) - len(saved)]
    outputs = [
        Operand(
            f"out{k}",
            element,
            "strided" if k in layout.scattered else "dense",
            lanes,
            f"out{k}",
            int64=int64,
        )
        for k, element in enumerate(own)
    ]
    outputs += [
        Operand(f"out{k}", old.type, "saved", lanes, "state", old.first_word)
        for k, old in enumerate(saved, len(own))
    ]
    return inputs, outputs


def kernel_shader(
    program: Program,
    plans: Plans,
    layout: Layout,
    *,
    int64: bool = False,
    limits: CodeLimits = USUAL_LIMITS,
) -> KernelShader:
    """With `int64`, loads and stores are of u64; the arithmetic is the same."""
    paths = [costs.inlined(program, plans)]
    lanes, inlined = _lanes(program, layout, sum(paths[0]), limits)
    hardware = tuple(
        fmt
        for fmt in program.formats
        if inlined
        and any(n.type is fmt and variant_of(n, plans) != "emulated" for n in program.nodes)
    )
    inputs, outputs = _operands(program, layout, lanes, int64)
    fast: list[str] = []
    for output in outputs:
        output.words = ["0u"] * output.word_count
    if inlined:
        fast, results = inline(program, plans, lanes, lambda k, lane: inputs[k].lane(lane))
        for output, values in zip(outputs, results):
            output.pack(values)
    careful, steps, size = None, None, inlined * lanes * sum(paths[0])
    if not inlined or any(plans[fmt].guards for fmt in hardware):
        careful, steps = _careful(program, plans if inlined else {}, inputs, lanes, int64, limits)
        if steps is None:
            paths.append(costs.inlined(program, careful_plans(plans) if inlined else {}))
            size += len(careful.results[0]) * sum(paths[1])
        else:
            paths.append(costs.table_driven(program))
            size += _SHORT

    bindings = {
        x.buffer: Binding(x.buffer, x.element)
        for x in inputs
        if x.buffer == x.name and x.access != "uniform"
    }
    for x in outputs:
        shares_words = x.access == "strided" and x.per_word > 1
        bindings[x.buffer] = Binding(x.buffer, "atomic<u32>" if shares_words else x.element, True)
    if steps is not None:
        bindings["steps"] = Binding("steps", "vec4<u32>")
    # An input that is an output shares its index too.
    walked = [
        x for x in (*inputs, *outputs) if x.access in ("strided", "runs") and x.buffer == x.name
    ]
    parameters = ["zero", "packets"]
    for x in inputs:
        if x.access == "uniform":
            parameters += [x.name, f"{x.name}_high"][: x.type.words]
    if walked:
        parameters += ["first", "count", *numbered("length", layout.rank)]
    for x in walked:
        parameters += [f"{x.name}_offset", *numbered(f"{x.name}_stride", layout.rank)]
    parameters += [f"{x.name}_offset" for x in inputs if x.access == "table"]

    text = render(
        "entry/elementwise.wgsl",
        parameters=parameters,
        bindings=bindings.values(),
        inputs=inputs,
        outputs=outputs,
        strided=[x for x in walked if x.access == "strided"],
        in_runs=[x for x in walked if x.access == "runs"],
        rank=layout.rank,
        lanes=lanes,
        uses_hardware=bool(hardware),
        fast=fast,
        careful=careful,
    )
    writable = tuple(binding.writable for binding in bindings.values())
    shader = Shader(library.link(text, plans), tuple(parameters), writable)
    state_words = sum(x.word_count for x in inputs if x.access == "saved")
    stems = [name.rstrip("0123456789") for name in bindings]
    roles = tuple((stem, int(name[len(stem) :] or 0)) for stem, name in zip(stems, bindings))
    instructions = list(map(sum, zip(*(paths if inlined else paths[1:]))))
    return KernelShader(shader, lanes, roles, steps, state_words, hardware, instructions, size)
