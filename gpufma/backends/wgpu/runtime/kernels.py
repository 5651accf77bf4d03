"""A compiled elementwise program, and the dispatches that run it over arrays of any size."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from gpufma.backends.memory import Resident, Window
from gpufma.backends.wgpu.codegen.costs import ELEMENT_BUDGET, slicing_nest
from gpufma.backends.wgpu.codegen.layout import Layout, Walk
from gpufma.backends.wgpu.codegen.map_shader import KernelShader, kernel_shader
from gpufma.backends.wgpu.codegen.plans import Plans
from gpufma.backends.wgpu.runtime.budget import BYTE
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.pipeline import estimated_bytes
from gpufma.backends.wgpu.runtime.staging import put
from gpufma.core.types import INDEX, Bits
from gpufma.ir.program import Program, too_large
from gpufma.ir.slicing import (
    STEP_BUDGET,
    Slice,
    loop_counts,
    nest_of,
    resumable,
    schedule,
    steps_of,
)

# A 0-d NumPy array is passed as a parameter.
Input: TypeAlias = Resident | Bits

_STATE_BYTES = 1 << 26


class CompiledKernel:
    def __init__(
        self,
        context: Context,
        program: Program,
        plans: Plans,
        layout: Layout,
        sliced: bool,
        int64: bool = False,
    ) -> None:
        self.context = context
        self.program = program
        self.plans = plans
        self.layout = layout
        self.sliced = sliced
        self._compiled = program
        self._sources: Sequence[tuple[str, int] | tuple[str, int, int]]
        self._sources = [("input", k) for k in range(len(program.inputs))]
        if sliced:
            self._compiled, self._sources = resumable(program)
            others = {"slice": "uniform", "saved": "saved"}
            access = (others.get(source[0]) or layout.access[source[1]] for source in self._sources)
            layout = layout._replace(access=tuple(access))
        self._uniforms = [
            (source, node)
            for source, how, node in zip(self._sources, layout.access, self._compiled.inputs)
            if how == "uniform"
        ]
        self.shader: KernelShader = kernel_shader(
            self._compiled, plans, layout, int64=int64, limits=context.code_limits
        )
        self.source: str = self.shader.shader.source
        self.nbytes = estimated_bytes(self.shader.code_size) + program.nbytes
        self._pipeline = context.compile(self.shader.shader)
        steps = self.shader.steps
        self._steps = None if steps is None else put(context, steps, INDEX)
        if nest_of(self._compiled, steps_of(self._compiled)).once() > STEP_BUDGET:
            raise too_large()
        self._work = nest_of(self._compiled, self.shader.instructions)
        moved = (*(node.type for node in self._compiled.inputs), *self._compiled.output_types)
        self._work.cost += BYTE * sum(element.itemsize for element in moved)
        # A division for each axis, and at worst a cache line for each strided element.
        strided = layout.access.count("strided") + len(layout.scattered)
        self._work.cost += 30 * layout.rank + BYTE * 32 * strided
        dense = [n.type for n, how in zip(program.inputs, self.layout.access) if how == "dense"]
        widest = max(element.itemsize for element in (*dense, *program.output_types))
        self._chunk = min(
            context.max_binding // widest, context.max_invocations * self.shader.lanes
        )
        if sliced:
            state_bytes = min(_STATE_BYTES, context.max_binding)
            packets = state_bytes // (4 * self.shader.state_words)
            self._chunk = min(self._chunk, packets * self.shader.lanes)

    def _schedule(self, inputs: Sequence[Input], budget: int) -> Iterator[Mapping[int, Slice]]:
        if not self.sliced:
            return iter([{}])
        counts = loop_counts(self.program, inputs)
        nest = slicing_nest(self._compiled)
        return schedule(nest, counts, budget - nest.once())

    def _instructions(self, inputs: Sequence[Input], slices: Mapping[int, Slice]) -> int:
        """The most that one element takes in a dispatch."""
        counts = loop_counts(self.program, inputs)
        if self.sliced:
            counts = [len(range(*slices.get(k, Slice())[:2])) for k in range(len(counts))]
        return self._work.total(counts)

    def _uniform_words(self, inputs: Sequence[Input], slices: Mapping[int, Slice]) -> list[int]:
        words: list[int] = []
        for source, node in self._uniforms:
            if source[0] == "slice":
                words.append(slices.get(source[1], Slice())[source[-1]])
            else:
                bits = int(inputs[source[1]])  # type: ignore[arg-type]
                words += (bits & 0xFFFFFFFF, bits >> 32)[: node.type.words]
        return words

    def launch(
        self,
        inputs: Sequence[Input],
        outputs: Sequence[Resident],
        walk: Walk,
        budget: int = ELEMENT_BUDGET,
    ) -> None:
        """Outputs are not empty. When `sliced`, none of them is an input.

        Dense operands are bound chunk by chunk. Each other one must fit one binding.
        """
        context, lanes, size = self.context, self.shader.lanes, outputs[0].size
        most = self._work.cost
        if self._work.inner:
            most = max(self._instructions(inputs, s) for s in self._schedule(inputs, budget))
        chunk = max(min(self._chunk, context.max_work // most) & ~255, 256)
        bound: list[Resident | Window] = []
        geometry, table_offsets = list(walk.lengths), []
        for name, k in self.shader.bindings:
            if name == "state":
                words = -(-min(size, chunk) // lanes) * self.shader.state_words
                state = context.empty((words,), INDEX)
                bound.append(state.window())
            elif name == "steps":
                assert self._steps is not None
                bound.append(self._steps.window())
            else:
                position = self._sources[k][1] if name == "in" else len(inputs) + k
                array = inputs[position] if name == "in" else outputs[k]
                assert isinstance(array, Resident)
                if position in walk.strides:
                    window, offset = array.spanned()
                    geometry += [offset, *(n & 0xFFFFFFFF for n in walk.strides[position])]
                    bound.append(window)
                elif position in self.program.tables:
                    window, offset = array.spanned()
                    table_offsets.append(offset)
                    bound.append(window)
                else:
                    bound.append(array)
        for start in range(0, size, chunk):
            count = min(chunk, size - start)
            packets = -(-count // lanes)
            windows = [x if isinstance(x, tuple) else x.window(start, count) for x in bound]
            places = [start, count, *geometry, *table_offsets] if geometry else table_offsets
            for slices in self._schedule(inputs, budget):
                parameters = [0, packets, *self._uniform_words(inputs, slices), *places]
                work = self._instructions(inputs, slices) if self.sliced else most
                context.dispatch(self._pipeline, parameters, windows, packets, lanes * work)
