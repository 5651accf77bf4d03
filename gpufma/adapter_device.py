"""The `Device` of a wgpu adapter. Loading this module loads wgpu."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from gpufma.blocks import Selection
from gpufma.codegen.layout import Layout
from gpufma.device import Device
from gpufma.formats import Bits, Shape, Type
from gpufma.probing.compiler import Compiler
from gpufma.program.graph import Program
from gpufma.program.reduction import Extreme, Partial, Sum, concatenated
from gpufma.runtime import copying, elementwise, forking, reduction, transfer
from gpufma.runtime.adapters import Adapter
from gpufma.runtime.context import Context
from gpufma.runtime.resident import Resident, View


class AdapterDevice(Device):
    def __init__(self, adapter: Adapter, variant: str) -> None:
        self.adapter = self.memory = adapter
        self.name, self.kind = adapter.name, adapter.kind
        self.backend, self.driver = adapter.backend, adapter.driver
        self.variant = variant

    @cached_property
    def context(self) -> Context:
        forking.refuse_if_inherited()
        return self.adapter.context

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.context, self.variant)

    @property
    def wgpu_device(self) -> Any:
        return self.context.device

    def synchronize(self) -> None:
        with self.context as context:
            context.synchronize()
            context.pool.trim()

    def binds(self, arrays: int) -> bool:
        return arrays + 2 <= self.context.max_bindings  # with a table of steps, and a loop's state

    def share(self, data: Resident) -> Any:
        with self.context as context:
            context.pool.share(data.buffer)
            context.flush()
            return data.buffer.raw

    def empty(self, shape: Shape, element: Type) -> Resident:
        with self.context as context:
            return context.empty(shape, element)

    def upload(self, array: Bits, target: Resident) -> None:
        with self.context as context:
            transfer.upload(context, array, target)

    def download(self, source: Resident, array: Bits) -> None:
        with self.context as context:
            transfer.download(context, source, array)

    def copy(self, source: Resident, read: Selection, target: Resident, write: Selection) -> None:
        with self.context as context:
            if source.buffer.raw is target.buffer.raw:
                source = copying.copy_whole(
                    context, source, context.empty(source.shape, source.type)
                )
            copying.copy(context, source, read, target, write)

    def run(self, program: Program, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        with self.context as context:
            if not isinstance(outputs[0], Resident):
                elementwise.run_streaming(context, self.compiler.kernel, program, inputs, outputs)
                return
            inputs = [
                x
                if isinstance(x, Resident) or not x.ndim
                else transfer.uploaded(context, x, node.type)
                for x, node in zip(inputs, program.inputs)
            ]
            elementwise.run(context, self.compiler.kernel, program, inputs, outputs)

    def _summation(self, job: Sum, views: Sequence[View], kept: int) -> reduction.Summation:
        return reduction.Summation(self.context, job, views, kept, self.compiler.int64)

    def reduce(self, job: Sum | Extreme, views: Sequence[View], output: Resident | Bits) -> None:
        with self.context as context:
            if isinstance(job, Sum):
                self._summation(job, views, len(output.shape)).round_into(output)
            else:
                reduction.extreme(context, job, views[0], output, self.compiler.int64)

    def partial_sums(self, job: Sum, views: Sequence[View], kept: int) -> Partial:
        with self.context:
            return concatenated(list(self._summation(job, views, kept).partials()))

    def source(self, program: Program, layout: Layout, sliced: bool) -> str:
        with self.context:
            return self.compiler.kernel(program, layout, sliced).shader.shader.source
