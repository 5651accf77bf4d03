"""The `Device` of a wgpu adapter. Loading this module loads wgpu."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

import wgpu

from gpufma.backends.memory import Resident, View
from gpufma.backends.wgpu import compiler, forking
from gpufma.backends.wgpu.checks.canaries import Verdict
from gpufma.backends.wgpu.codegen.layout import Layout
from gpufma.backends.wgpu.codegen.plans import Plans, variants_of
from gpufma.backends.wgpu.runtime import streaming, summation
from gpufma.backends.wgpu.runtime.adapters import Adapter
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.core.types import Format, Shape, Type
from gpufma.ir.jobs import Extreme, Partial, Sum, concatenated
from gpufma.ir.program import Program
from gpufma.placement.device import Device

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def exclusive(
    function: Callable[Concatenate[AdapterDevice, Arguments], Result],
) -> Callable[Concatenate[AdapterDevice, Arguments], Result]:
    """Makes a function of a device the only user of its context, which must not be lost."""

    @functools.wraps(function)
    def locked(
        device: AdapterDevice, /, *args: Arguments.args, **named: Arguments.kwargs
    ) -> Result:
        forking.refuse_if_inherited()
        context = device.context
        # A context manager written in Python could be interrupted with the lock held.
        with context.lock:
            context.catch_up()
            try:
                return function(device, *args, **named)
            except wgpu.GPUError as error:
                context.check_alive(error)
                raise

    return locked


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
    def compiler(self) -> compiler.Compiler:
        return compiler.Compiler(self.context, self.variant)

    @property
    def wgpu_device(self) -> Any:
        return self.context.device

    def is_usable(self) -> bool:
        return self.adapter.opens() and not self.context.lost

    @exclusive
    def verdict(self, fmt: Format, variant: str) -> Verdict:
        return compiler.verdict(self.context, fmt, variant)

    def passing_variants(self, fmt: Format) -> list[str]:
        return [name for name in variants_of(fmt) if self.verdict(fmt, name).plan]

    @exclusive
    def checked_plans(self, program: Program, layout: Layout) -> Plans:
        """Those with which a program passed its self-check."""
        return self.compiler.kernel(program, layout, False).plans

    @exclusive
    def synchronize(self) -> None:
        self.context.synchronize()
        self.context.pool.trim()

    def binds(self, arrays: int) -> bool:
        return arrays + 2 <= self.context.max_bindings  # with a table of steps, and a loop's state

    @exclusive
    def share(self, data: Resident) -> Any:
        if data.offset or not data.is_contiguous:
            raise ValueError(
                "this Array is a view that is not contiguous, or does not start where its buffer "
                "does; take .buffer of the whole Array, or of a .copy()"
            )
        self.context.share(data.buffer)
        return data.buffer.raw

    @exclusive
    def empty(self, shape: Shape, element: Type) -> Resident:
        return self.context.empty(shape, element)

    @exclusive
    def copy(self, source: View, target: View) -> None:
        streaming.copy(self.context, self.compiler.kernel, source, target)

    @exclusive
    def run(self, program: Program, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        streaming.run(self.context, self.compiler.kernel, program, inputs, outputs)

    def _summation(self, job: Sum, views: Sequence[View], kept: int) -> summation.Summation:
        return summation.Summation(self.context, self.compiler, job, views, kept)

    @exclusive
    def reduce(self, job: Sum | Extreme, views: Sequence[View], output: View) -> None:
        if isinstance(job, Sum):
            self._summation(job, views, output.ndim).round_into(output)
        else:
            summation.extreme(self.context, self.compiler, job, views[0], output)

    @exclusive
    def partial_sums(self, job: Sum, views: Sequence[View], kept: int) -> Partial:
        return concatenated(list(self._summation(job, views, kept).partials()))

    @exclusive
    def source(self, program: Program, layout: Layout, sliced: bool) -> str:
        return self.compiler.kernel(program, layout, sliced).source
