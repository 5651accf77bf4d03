"""Runs `bincount` on an adapter: a counting sort, and then the sums of segments."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from gpufma.backends.memory import Resident, View, within
from gpufma.backends.wgpu.codegen.group_shaders import KEYS_EACH, bin_shader
from gpufma.backends.wgpu.codegen.templates import WORKGROUP_SIZE
from gpufma.backends.wgpu.reductions.scans import IntegerScan
from gpufma.backends.wgpu.reductions.segments import Segments
from gpufma.backends.wgpu.reductions.stages import Stages, offset_of, require_few
from gpufma.backends.wgpu.runtime import streaming
from gpufma.core import blocks
from gpufma.core.types import INT64, UINT32
from gpufma.ir.jobs import Binned, Segmented
from gpufma.ir.program import Program
from gpufma.ir.tracing import trace_function

_MOST_COPIES, _TERMS_PER_COUNTER = 32, 64
_PER_TERM = 1000  # instructions that an atomic and a stray cache line are worth


@cache
def _difference() -> Program:
    return trace_function(
        lambda end, begin: (end - begin).astype(INT64.dtype), [UINT32] * 2
    ).program


def _launch(terms: int) -> tuple[int, int]:
    """Invocations, in whole workgroups, and the instructions of each."""
    return -(-terms // (KEYS_EACH * WORKGROUP_SIZE)) * WORKGROUP_SIZE, KEYS_EACH * _PER_TERM


def _row(vector: View) -> View:
    return vector.broadcast_to((1, vector.size)) if isinstance(vector, Resident) else vector[None]


class Bins(Stages[Binned]):
    def compile(self) -> None:
        self._count = self.stage(bin_shader(self.job, "rank" if self.job.total else "count"))
        if self.job.total:
            self._move = self.stage(bin_shader(self.job, "move"))

    def __call__(self, operands: Sequence[View], results: Sequence[View]) -> None:
        context = self.context
        total = self.job.total
        *weights, keys = operands
        (result,) = results
        require_few(keys.size)
        if 4 * (result.size + 1) > context.max_binding:
            raise MemoryError(
                f"the key {result.size - 1:,} is too large for this adapter, which counts at most "
                f"{context.max_binding // 4 - 1:,} groups; use device='host'"
            )
        room = min(keys.size // _TERMS_PER_COUNTER, context.max_binding // 8) // result.size
        stretch_bits = ((keys.size - 1) // min(max(room, 1), _MOST_COPIES)).bit_length()
        copies = (keys.size - 1 >> stretch_bits) + 1
        counts, ranked = self.zeros(1 + copies * result.size, UINT32), []
        for box in blocks.boxes(keys.shape, self.tile_terms(_PER_TERM)):
            own = self.contiguous(within(keys, box), self.job.keys)
            ranks = [context.empty(own.shape, UINT32) for _ in weights]
            values = {
                "count": own.size,
                "first": box[0].start,
                "copies": copies,
                "stretch_bits": stretch_bits,
                "keys_offset": offset_of(own),
            }
            self._count(values, [own, counts, *ranks], *_launch(own.size))
            ranked += [(box, values, [own, counts, x]) for x in ranks]
        IntegerScan.of_words(context, self.compiler).in_place(counts, 1, 1)
        offsets = counts.view(0, (result.size + 1,), (copies,))
        if total is None:
            ends = [offsets.part((slice(k, k + result.size),)) for k in (1, 0)]
            streaming.run(context, self.compiler.kernel, _difference(), ends, [result])
            return
        (element,) = total.operands
        in_order = context.empty(keys.shape, element)
        for box, values, arrays in ranked:
            own = self.contiguous(within(weights[0], box), element)
            for (span,) in blocks.boxes(keys.shape, context.max_binding // element.itemsize):
                part = in_order.part((span,))
                places = {
                    "weights_offset": offset_of(own),
                    "sorted_first": span.start,
                    "sorted_count": part.size,
                }
                self._move(values | places, [*arrays, own, part], *_launch(own.size))
        segments = Segments.checked(context, self.compiler, Segmented(total, UINT32))
        segments([_row(in_order), offsets], [_row(result)])
