"""Runs the code of a map on NumPy arrays."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import partial

import numpy as np

from gpufma.backends.llvm.codegen import statements
from gpufma.backends.llvm.codegen.emitter import Processor
from gpufma.backends.llvm.codegen.maps import MapForm, MapPlan, lanes_of, per_register
from gpufma.backends.llvm.codegen.walks import SLACK, walk_words
from gpufma.backends.llvm.runtime import threads
from gpufma.backends.llvm.runtime.jit import Library
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.ir.signals import raise_for
from gpufma.ir.slicing import loop_counts, nest_of

_BLOCK = 1024  # elements of a strided operand, which stay in the first cache
_LONG_ROW = 256

# Rough times, in instructions. Subnormal numbers can make a task a hundred times as slow.
_BYTE = 0.25
_WORTH_A_THREAD = 1_500_000
_TASK = 10_000_000

_LIKELY_TURNS = 256  # of a loop that may stop early
_LONG_OVERRUN = 32
_GO_ON = np.zeros(1, np.int64)  # in place of a word that can ask loops to stop


class CompiledMap:
    def __init__(self, processor: Processor, form: MapForm, body: Library, shared: Library) -> None:
        self.form, self.nbytes = form, body.nbytes + form.program.nbytes
        self.body, self._libraries = body.addresses["body"], (body, shared)
        self.run = shared.entry("run_map")
        self.lanes = lanes_of(processor, form.program)
        self.work = nest_of(form.program, partial(statements.instructions, processor, form.program))
        self.per_register = per_register(processor, form.program)


class MapRun:
    """For all operands with the dtypes, shapes and strides of these."""

    def __init__(
        self, compiled: CompiledMap, inputs: Sequence[Bits], outputs: Sequence[Bits]
    ) -> None:
        self._compiled, program = compiled, compiled.form.program
        shape, self._size = outputs[0].shape, outputs[0].size
        whole, operands = compiled.form.scalars | program.tables, [*inputs, *outputs]
        self._loose = [k for k in whole if not blocks.is_packed(inputs[k])]
        walked = {
            k: x if x.shape == shape else np.broadcast_to(x, shape)
            for k, x in enumerate(operands)
            if k not in whole
        }
        rank = max(len(shape), 2)
        walks = {k: walk_words(x, slice(None), rank) for k, x in walked.items()}
        blank = [0] * len(walks[len(inputs)])
        row = (*blocks.merge_axes(shape, [x.strides for x in walked.values()])[0][-1:], 1)[0]
        is_packed = all(map(blocks.is_packed, walked.values()))
        lanes = compiled.lanes
        room = 8 * (lanes if is_packed else min(_BLOCK, self._size + lanes)) + SLACK + 63 & -64
        plan = MapPlan(
            body=compiled.body,
            lanes=lanes,
            inputs=len(inputs),
            operands=len(operands),
            block=self._size if is_packed else _BLOCK,
            row=row if row >= _LONG_ROW else self._size,
            room=room,
            walk_bytes=8 * len(blank),
        )
        words = [*plan, *(word for k in range(len(operands)) for word in walks.get(k, blank))]
        self._plan = struct.pack(f"{len(words)}q", *words)
        # It is zeroed, since spare lanes could otherwise compute on slow subnormals.
        self._scratch_words = ((8 + room) * len(operands) + 64) // 8
        self._moving = _BYTE * sum(x.itemsize for x in walked.values()) + (not is_packed)
        is_plain = not program.loops and program.signal is None
        self._is_short = is_plain and self._each(inputs) * self._size < _WORTH_A_THREAD

    def _each(self, inputs: Sequence[Bits]) -> float:
        """The time of one element."""
        compiled, program = self._compiled, self._compiled.form.program
        counts = zip(program.loops, loop_counts(program, inputs))
        work = compiled.work.total(
            [min(n, _LIKELY_TURNS) if loop.stops else n for loop, n in counts]
        )
        return self._moving + work / compiled.per_register

    def _may_be_long(self, inputs: Sequence[Bits]) -> bool:
        """Whether a task can outlast the patience of someone who presses Ctrl-C."""
        compiled, program = self._compiled, self._compiled.form.program
        work = compiled.work.total(loop_counts(program, inputs)) / compiled.per_register
        return work * compiled.lanes > _TASK or work > _LONG_OVERRUN * self._each(inputs)

    def __call__(self, inputs: Sequence[Bits], outputs: Sequence[Bits]) -> None:
        if self._is_short and not self._loose:
            scratch = np.zeros(self._scratch_words)
            self._compiled.run(self._plan, (*inputs, *outputs, scratch, _GO_ON), 0, self._size)
        else:
            raise_for(self.signalled(inputs, outputs))

    def signalled(self, given: Sequence[Bits], outputs: Sequence[Bits]) -> int:
        """Run, and give the program's signal."""
        inputs = [blocks.packed(x) if k in self._loose else x for k, x in enumerate(given)]
        size, lanes, each = self._size, self._compiled.lanes, self._each(inputs)
        stop, may_be_long = np.zeros(2, np.int64), self._may_be_long(inputs)

        def work(begin: int, count: int) -> None:
            arrays = *inputs, *outputs, np.zeros(self._scratch_words), stop
            self._compiled.run(self._plan, arrays, begin, min(begin + count, size))

        if each * max(size, lanes) < _WORTH_A_THREAD and not may_be_long:
            work(0, size)
            return int(stop[1])
        share = min(max(each * size / (2 * threads.cores()), _WORTH_A_THREAD / 2), _TASK)
        step = math.ceil(share / each / lanes) * lanes
        threads.for_each(
            partial(work, count=step),
            range(0, size, step),
            partial(stop[:1].fill, 1) if may_be_long else None,
        )
        return int(stop[1])
