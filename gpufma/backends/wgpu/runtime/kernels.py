"""A compiled elementwise program, and the dispatches that run it over arrays of any size."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import SupportsInt, cast

from gpufma.backends.memory import Resident, View, Window
from gpufma.backends.wgpu.codegen import costs
from gpufma.backends.wgpu.codegen.layout import Access, Layout, Walk
from gpufma.backends.wgpu.codegen.map_shader import STATE, STEPS, Slot, kernel_shader
from gpufma.backends.wgpu.codegen.plans import Plans
from gpufma.backends.wgpu.codegen.templates import numbered
from gpufma.backends.wgpu.runtime.budget import BYTE
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.pipeline import estimated_bytes
from gpufma.backends.wgpu.runtime.staging import put
from gpufma.core.types import INDEX
from gpufma.ir.program import Program, too_large
from gpufma.ir.signals import BUSY, ERRORS
from gpufma.ir.slicing import (
    Bound,
    Original,
    Slice,
    Source,
    loop_counts,
    nest_of,
    resumable,
    resumed,
    schedule,
)

_STATE_BYTES = 1 << 26


def _sliced_layout(layout: Layout, sources: Sequence[Source]) -> Layout:
    access = (
        layout.access[source.position]
        if isinstance(source, Original)
        else (Access.UNIFORM if isinstance(source, Bound) else Access.SAVED)
        for source in sources
    )
    return layout._replace(access=tuple(access))


class CompiledKernel:
    """If it is `sliced`, its loops are spread over several dispatches."""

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
        compiled = program
        sources: Sequence[Source] = list(map(Original, range(len(program.inputs))))
        if sliced:
            compiled, sources = resumable(program)
            layout = _sliced_layout(layout, sources)
            self._slicing = costs.slicing_nest(compiled)
        if nest_of(compiled, partial(costs.steps, compiled)).once() > costs.STEP_BUDGET:
            raise too_large()
        self.shader = kernel_shader(
            compiled, plans, layout, int64=int64, limits=context.code_limits
        )
        self.source = self.shader.shader.source
        self.nbytes = estimated_bytes(self.shader.code_size) + program.nbytes
        self._pipeline = context.compile(self.shader.shader)
        steps = self.shader.steps
        self._own_windows = {} if steps is None else {STEPS: put(context, steps, INDEX).window()}

        # The shader's slots, by their positions among the operands that `launch` is given.
        first = len(program.inputs)
        sources = [*sources, *map(Original, range(first, first + len(program.outputs)))]
        self._slots: list[Slot] = []
        self._bounds: dict[str, Bound] = {}
        for slot in self.shader.slots:
            source = sources[slot.position]
            if isinstance(source, Original):
                self._slots.append(slot._replace(position=source.position))
            elif isinstance(source, Bound):
                self._bounds[slot.name] = source

        self._work = self.shader.work
        moved = (*compiled.input_types, *compiled.output_types)
        self._work.cost += BYTE * sum(element.itemsize for element in moved)
        # A division for each axis, and at worst a cache line for each strided element.
        strided = layout.access.count(Access.STRIDED) + len(layout.scattered)
        self._work.cost += 30 * layout.rank + BYTE * 32 * strided

        lanes = self.shader.lanes
        dense = [t for t, how in zip(compiled.input_types, layout.access) if how == Access.DENSE]
        widest = max(element.itemsize for element in (*dense, *program.output_types))
        self._chunk = min(context.max_binding // widest, context.max_invocations * lanes)
        if sliced:
            packets = min(_STATE_BYTES, context.max_binding) // (4 * self.shader.state_words)
            self._chunk = min(self._chunk, packets * lanes)

    def _rounds(
        self, counts: Sequence[int], budget: int, was_busy: Callable[[], bool]
    ) -> Iterator[tuple[dict[str, int], int]]:
        """For each dispatch of a sliced kernel, its parameters and an element's work."""

        def one(given: dict[int, Slice], signals: int) -> tuple[dict[str, int], int]:
            slices = [given.get(loop, Slice()) for loop in range(len(counts))]
            bounds = {name: getattr(slices[b.loop], b.field) for name, b in self._bounds.items()}
            work = self._work.total([each.end - each.begin for each in slices])
            return {**bounds, "signals": signals}, work

        for given in schedule(self._slicing, counts, budget - self._slicing.once(), was_busy):
            yield one(given, BUSY)
        # Until the loops have ended, the code after them works on values that mean nothing.
        if self.program.signal is not None:
            yield one(resumed(self._slicing), ERRORS)

    def _arguments(
        self, operands: Sequence[View], walk: Walk
    ) -> tuple[dict[str, int], dict[str, Window], dict[str, Resident]]:
        """By name: the parameters and the windows that all chunks share, and the dense arrays."""
        values, windows, dense = {"zero": 0, "signals": ERRORS}, self._own_windows.copy(), {}
        if walk.lengths:
            values.update(zip(numbered("length", len(walk.lengths)), walk.lengths))
        for name, position, access in self._slots:
            x = operands[position]
            if not isinstance(x, Resident):
                values[f"{name}_high"], values[name] = divmod(int(cast("SupportsInt", x)), 1 << 32)
            elif access == Access.DENSE:
                dense[name] = x
            else:
                windows[name], values[f"{name}_offset"] = x.spanned()
                for axis, stride in enumerate(walk.strides.get(position, ())):
                    values[f"{name}_stride{axis}"] = stride & 0xFFFFFFFF
        return values, windows, dense

    def launch(
        self,
        inputs: Sequence[View],
        outputs: Sequence[Resident],
        walk: Walk,
        budget: int = costs.ELEMENT_BUDGET,
        signal_shift: int = 0,
    ) -> None:
        """Outputs are not empty. When `sliced`, none of them is an input. A NumPy input is 0-d.

        Dense operands are bound chunk by chunk. Each other one must fit one binding. A
        self-check shifts its signals, so that they are not taken for a user's.
        """
        context, shader, size = self.context, self.shader, outputs[0].size
        lanes, most = shader.lanes, self._work.cost
        if self.program.loops:
            counts = loop_counts(self.program, inputs)
            works = (work for _, work in self._rounds(counts, budget, lambda: False))
            most = max(works) if self.sliced else self._work.total(counts)
        chunk = max(min(self._chunk, context.max_work // most) & ~255, 256)
        values, windows, dense = self._arguments([*inputs, *outputs], walk)
        values["signal_shift"] = signal_shift

        def was_busy() -> bool:
            context.synchronize()
            return bool(context.take_signals(BUSY << signal_shift))

        # Sliced chunks advance in groups, which share a buffer for their states and each wait.
        group = chunk * (max(self._chunk // chunk, 1) if self.sliced else 1)
        words = -(-min(size, chunk) // lanes) * shader.state_words + 255 & ~255
        state = self.sliced and context.empty((-(-min(size, group) // chunk) * words,), INDEX)
        for first in range(0, size, group):
            for bounds, work in self._rounds(counts, budget, was_busy) if state else [({}, most)]:
                values.update(bounds)
                for k, start in enumerate(range(first, min(first + group, size), chunk)):
                    count = min(chunk, size - start)
                    packets = -(-count // lanes)
                    values["first"], values["count"], values["packets"] = start, count, packets
                    for name, array in dense.items():
                        windows[name] = array.window(start, count)
                    if state:
                        windows[STATE] = state.window(k * words, words)
                    bound = [windows[name] for name in shader.bindings]
                    parameters = [values[name] for name in shader.shader.parameters]
                    context.dispatch(self._pipeline, parameters, bound, packets, lanes * work)
