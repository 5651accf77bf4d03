"""The complete shader for a program, its plans and the layout of its operands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gpufma.backends.memory import MAX_LANES, View
from gpufma.backends.wgpu.codegen import costs, library
from gpufma.backends.wgpu.codegen.inline import Body, inline
from gpufma.backends.wgpu.codegen.layout import Access, InPlace, Layout, layout_of_call
from gpufma.backends.wgpu.codegen.packets import Operand
from gpufma.backends.wgpu.codegen.plans import Plans, careful_plans, hardware_formats
from gpufma.backends.wgpu.codegen.steps import table_driven
from gpufma.backends.wgpu.codegen.templates import Binding, Shader, numbered, render
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.types import UINT32
from gpufma.ir.program import Program, walk
from gpufma.ir.slicing import Nest, nest_of

# The bindings that hold no operand: the loops' saved state, and the evaluator's table.
STATE, STEPS = "state", "steps"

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


class Slot(NamedTuple):
    """An operand that has a binding of its own, or is passed among the parameters."""

    name: str
    position: int  # among the inputs and then the outputs
    access: Access


class KernelShader(NamedTuple):
    shader: Shader
    lanes: int
    slots: list[Slot]
    bindings: list[str]  # their names, in order
    steps: Bits | None
    state_words: int  # for each packet
    work: Nest  # the instructions of one element, if that takes every path
    code_size: int  # in instructions


def _absent(lane: str) -> str:
    return f"(packet * LANES + {lane} >= params.count)"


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

    def absent(lane: int) -> str:
        return _absent(f"lane{lane}")

    # Lanes that are taken together overlap in time. Adapters without u64 get the least code:
    # SwiftShader compiles it slowly, and pays for one turn even where there is no risk.
    together, limit = (4, limits.inline) if plans else (2, 4_500) if int64 else (1, _SHORT)
    together, size = min(together, lanes), costs.code_size(program, plans)
    while together * size > limit:
        together //= 2
    if together:
        return inline(program, plans, together, load, absent), None
    return table_driven(program, load, absent)


def _lanes(program: Program, layout: Layout, size: int, limits: CodeLimits) -> tuple[int, bool]:
    """Elements for each invocation, and whether straight-line code for them compiles in time."""
    unpacked = (Access.UNIFORM, Access.TABLE)
    stored = [t for t, how in zip(program.input_types, layout.access) if how not in unpacked]
    sizes = [element.itemsize for element in (*stored, *program.output_types)]
    fewest = max(4 // min(sizes), 1)
    lanes = max(16 // max(sizes), 4)
    if Access.RUNS in layout.access:  # a packet costs one more read, which a long one spreads
        lanes = MAX_LANES
    if program.loops or size > _SHORT:
        lanes = 4  # as the step budget assumes
    while lanes > fewest and (layout.narrow or lanes * size > limits.vector):
        lanes //= 2
    operations = sum(1 for _ in walk(program.body))
    limit = min(limits.per_operation * operations, limits.of_any_length)
    return lanes, lanes * size <= max(limits.inline, limit)


def _operands(
    program: Program, layout: Layout, lanes: int, int64: bool
) -> tuple[list[Operand], list[Operand]]:
    """The inputs and the outputs."""
    own = program.output_types[: len(program.outputs) - layout.access.count(Access.SAVED)]
    outputs = []
    for k, element in enumerate(own):
        access = Access.STRIDED if k in layout.scattered else Access.DENSE
        outputs.append(Operand(f"out{k}", element, access, lanes, f"out{k}", int64=int64))
    inputs, first_word = [], 0
    for k, (element, how) in enumerate(zip(program.input_types, layout.access)):
        name = f"in{k}"
        if isinstance(how, InPlace):
            output = outputs[how.output]
            inputs.append(Operand(name, element, output.access, lanes, output.name, int64=int64))
        elif how == Access.SAVED:
            inputs.append(Operand(name, element, how, lanes, STATE, first_word))
            outputs.append(Operand(f"out{len(outputs)}", element, how, lanes, STATE, first_word))
            first_word += inputs[-1].word_count
        else:
            inputs.append(Operand(name, element, how, lanes, name, int64=int64))
    if program.signal is not None:
        outputs.append(Operand("signal", UINT32, Access.SIGNAL, lanes, "status"))
    return inputs, outputs


def _bindings(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> list[Binding]:
    read = [x for x in inputs if x.buffer == x.name and x.access != Access.UNIFORM]
    bindings = {x.buffer: Binding(x.buffer, x.element) for x in read}
    for x in (x for x in outputs if x.access != Access.SIGNAL):
        shares_words = x.access == Access.STRIDED and x.per_word > 1
        bindings[x.buffer] = Binding(x.buffer, "atomic<u32>" if shares_words else x.element, True)
    return list(bindings.values())


def _parameters(program: Program, operands: Sequence[Operand], rank: int) -> tuple[str, ...]:
    """The fields of the uniform, which `CompiledKernel` fills by name."""
    names = ["zero", "packets"]
    if rank or program.stops or program.signal is not None:
        names.append("count")
    if program.signal is not None:
        names += ["signals", "signal_shift"]
    if rank:
        names += ["first", *numbered("length", rank)]
    for x in operands:
        if x.access == Access.UNIFORM:
            names += [x.name, f"{x.name}_high"][: x.type.words]
        elif x.access == Access.TABLE:
            names.append(f"{x.name}_offset")
        elif x.access != Access.DENSE:
            names += [f"{x.name}_offset", *numbered(f"{x.name}_stride", rank)]
    return tuple(names)


def kernel_shader(
    program: Program,
    plans: Plans,
    layout: Layout,
    *,
    int64: bool = False,
    limits: CodeLimits = USUAL_LIMITS,
) -> KernelShader:
    """With `int64`, loads and stores are of u64; the arithmetic is the same."""
    element_size = costs.code_size(program, plans)
    lanes, inlined = _lanes(program, layout, element_size, limits)
    inputs, outputs = _operands(program, layout, lanes, int64)
    bindings = _bindings(inputs, outputs)
    paths: list[costs.Cost] = []
    fast: list[str] = []
    if inlined:
        fast, results = inline(
            program,
            plans,
            lanes,
            lambda k, lane: inputs[k].lane(lane),
            lambda lane: _absent(f"{lane}u"),
        )
        for output, values in zip(outputs, results):
            output.pack(values)
        paths.append(partial(costs.inlined, program, plans))
    else:
        plans = {}
    hardware = hardware_formats(program, plans)
    careful, steps, size = None, None, inlined * lanes * element_size
    if not inlined or any(plans[fmt].guards for fmt in hardware):
        exact = careful_plans(plans)
        careful, steps = _careful(program, exact, inputs, lanes, int64, limits)
        if steps is None:
            paths.append(partial(costs.inlined, program, exact))
            size += len(careful.results[0]) * costs.code_size(program, exact)
        else:
            paths.append(partial(costs.table_driven, program))
            size += _SHORT
            bindings.append(Binding(STEPS, "vec4<u32>"))

    # An input that is an output shares its binding and its index.
    own = {k: x for k, x in enumerate((*inputs, *outputs)) if x.buffer == x.name}
    parameters = _parameters(program, list(own.values()), layout.rank)
    text = render(
        "entry/elementwise.wgsl",
        parameters=parameters,
        bindings=bindings,
        inputs=inputs,
        outputs=outputs,
        strided=[x for x in own.values() if x.access == Access.STRIDED],
        in_runs=[x for x in own.values() if x.access == Access.RUNS],
        rank=layout.rank,
        lanes=lanes,
        uses_hardware=bool(hardware),
        fast=fast,
        careful=careful,
    )
    writable = tuple(binding.writable for binding in bindings)
    return KernelShader(
        shader=Shader(library.link(text, plans), parameters, writable),
        lanes=lanes,
        slots=[Slot(x.name, position, x.access) for position, x in own.items()],
        bindings=[binding.name for binding in bindings],
        steps=steps,
        state_words=sum(x.word_count for x in inputs if x.access == Access.SAVED),
        work=nest_of(program, lambda statement: sum(cost(statement) for cost in paths)),
        code_size=size,
    )


def emulated_source(program: Program, inputs: Sequence[View], shape: Shape) -> str:
    """The WGSL for a call with results of `shape`, as any adapter can run it."""
    return kernel_shader(program, {}, layout_of_call(program, inputs, shape)).shader.source
