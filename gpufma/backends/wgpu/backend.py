"""The back end of a wgpu adapter. Loading this module loads wgpu."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Concatenate, ParamSpec, TypeVar

import wgpu

from gpufma.backends.fusing import Fusion, Tiling
from gpufma.backends.memory import ALIGNMENT, Resident, View
from gpufma.backends.protocol import Run
from gpufma.backends.reference.rounding import round_partial
from gpufma.backends.wgpu import compiler, forking, reductions
from gpufma.backends.wgpu.checks.canaries import Verdict
from gpufma.backends.wgpu.codegen.costs import needs_slicing
from gpufma.backends.wgpu.codegen.layout import Layout, layout_of_call
from gpufma.backends.wgpu.codegen.plans import Plans, variants_of
from gpufma.backends.wgpu.runtime import streaming
from gpufma.backends.wgpu.runtime.adapters import Adapter
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.core.blocks import Shape
from gpufma.core.types import Format, Type
from gpufma.ir.jobs import Fused, Job, Map, Sum
from gpufma.ir.partials import Partial
from gpufma.ir.program import Program
from gpufma.ir.signals import ERRORS, raise_for

_TILING = Tiling(1 << 25, 1 << 25, round_partial)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def exclusive(
    function: Callable[Concatenate[WgpuBackend, Arguments], Result],
) -> Callable[Concatenate[WgpuBackend, Arguments], Result]:
    """Makes a function of a back end the only user of its context, which must not be lost."""

    @functools.wraps(function)
    def locked(backend: WgpuBackend, /, *args: Arguments.args, **named: Arguments.kwargs) -> Result:
        forking.refuse_if_inherited()
        context = backend.context
        # A context manager written in Python could be interrupted with the lock held.
        with context.lock:
            context.catch_up()
            try:
                return function(backend, *args, **named)
            except wgpu.GPUError as error:
                context.check_alive(error)
                raise

    return locked


class WgpuBackend:
    """`variant` is "auto" or the one that the user named. All variants share their arrays."""

    def __init__(self, adapter: Adapter, variant: str) -> None:
        self.adapter = self.memory = adapter
        self.variant = variant

    @cached_property
    def context(self) -> Context:
        forking.refuse_if_inherited()
        return self.adapter.context

    @cached_property
    def compiler(self) -> compiler.Compiler:
        return compiler.Compiler(self.context, self.variant)

    @property
    def wgpu_device(self) -> wgpu.GPUDevice:
        return self.context.device

    @property
    def table_bytes(self) -> int:
        return self.context.max_binding - ALIGNMENT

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
        self._report()

    def _report(self) -> None:
        """After a wait, raise any error that a program signalled, before its results are used."""
        raise_for(self.context.take_signals(ERRORS))

    def binds(self, arrays: int) -> bool:
        return arrays + 2 <= self.context.max_bindings  # with a table of steps, and a loop's state

    @exclusive
    def share(self, data: Resident) -> wgpu.GPUBuffer:
        """The buffer of an array, with all earlier work on it submitted."""
        if data.offset or not data.is_contiguous:
            raise ValueError(
                "this Array is a view that is not contiguous, or does not start where its buffer "
                "does; take .buffer of the whole Array, or of a .copy()"
            )
        self.context.share(data.buffer)
        raw: wgpu.GPUBuffer = data.buffer.raw
        return raw

    @exclusive
    def empty(self, shape: Shape, element: Type) -> Resident:
        return self.context.empty(shape, element)

    @exclusive
    def copy(self, source: View, target: View) -> None:
        streaming.copy(self.context, self.compiler.kernel, source, target)
        if not isinstance(target, Resident):
            self._report()

    @exclusive
    def prepare(self, job: Job, operands: Sequence[View], results: Sequence[View]) -> Run:
        if isinstance(job, Fused):
            return Fusion(self, job, results[0].ndim, _TILING)
        if isinstance(job, Map):
            kernel = self.compiler.kernel
            run = streaming.prepare(self.context, kernel, job.program, operands, results)
        else:
            run = reductions.prepare(self.context, self.compiler, job, operands, results)
        return functools.partial(self._run, run)

    @exclusive
    def _run(self, run: Run, operands: Sequence[View], results: Sequence[View]) -> None:
        run(operands, results)
        if not all(type(x) is Resident for x in results):
            self._report()

    @exclusive
    def partial_sums(
        self, job: Sum, operands: Sequence[View], kept: int, may_err: bool = False
    ) -> Partial:
        sums = reductions.partial_sums(self.context, self.compiler, job, operands, kept)
        self._report()
        return sums

    @exclusive
    def source(self, program: Program, inputs: Sequence[View], shape: Shape) -> str:
        """The checked WGSL for a call with new results of `shape`."""
        layout = layout_of_call(program, inputs, shape)
        return self.compiler.kernel(program, layout, needs_slicing(program, inputs)).source
