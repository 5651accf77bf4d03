"""Gives each job the fastest shader that is right on one adapter. None is used unchecked."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Protocol, TypeVar, cast

from gpufma.backends.wgpu.checks import aggregate_check, canaries, integers, map_check, sum_check
from gpufma.backends.wgpu.codegen.aggregate_shader import AggregateForm
from gpufma.backends.wgpu.codegen.layout import Layout
from gpufma.backends.wgpu.codegen.plans import VARIANTS, Plan, fusable_formats, variants_of
from gpufma.backends.wgpu.codegen.sum_shader import SumForm
from gpufma.backends.wgpu.runtime.compiled_aggregate import CompiledAggregate
from gpufma.backends.wgpu.runtime.compiled_sum import CompiledSum
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.errors import ShaderFault, no_right_shader
from gpufma.backends.wgpu.runtime.kernels import CompiledKernel
from gpufma.core.types import Format
from gpufma.ir.program import Program


class Code(Protocol):
    source: str
    nbytes: int


Compiled = TypeVar("Compiled", bound=Code)
# Verdicts live in memory only: a stale one on disk could give wrong bits.
verdict = cache(canaries.judge)


class Compiler:
    """Use it with the context held. `variant` is "auto" or the one that the user named."""

    def __init__(self, context: Context, variant: str) -> None:
        self._context = context
        self._variant = variant
        # Whether loads and stores are of u64, and why not if the adapter has it.
        self.int64 = variant != "emulated" and "shader-int64" in context.device.features
        self.int64_fault: str | None = None

    def cached(self, make: Callable[..., Compiled], *key: Hashable) -> Compiled:
        cache = self._context.compiled
        found = cache.get((self, *key))
        if found is not None:
            return cast("Compiled", found)
        compiled = make(*key)
        cache.put((self, *key), compiled, compiled.nbytes)
        return compiled

    def kernel(self, program: Program, layout: Layout, sliced: bool) -> CompiledKernel:
        return self.cached(self._kernel, program, layout, sliced)

    def sum(self, form: SumForm) -> CompiledSum:
        return self.cached(partial(self._reducer, CompiledSum, sum_check.check), form)

    def aggregate(self, form: AggregateForm) -> CompiledAggregate:
        return self.cached(partial(self._reducer, CompiledAggregate, aggregate_check.check), form)

    def plan(self, fmt: Format, below: str | None = None) -> Plan:
        """The first variant of `fmt` that passes its canaries, or the first after `below`."""
        first = VARIANTS.index(self._variant) if self._variant in VARIANTS else 0
        if below is not None:
            first = VARIANTS.index(below) + 1
        for variant in variants_of(fmt):
            if variant in VARIANTS[first:]:
                plan, reason, exists = verdict(self._context, fmt, variant)
                if plan is not None:
                    return plan
                if variant == self._variant and exists:
                    raise RuntimeError(
                        f"the {variant} variant of {fmt} {reason} here; use variant='auto'"
                    )
        raise AssertionError("emulated has no canary to fail")

    def plans(self, program: Program) -> dict[Format, Plan]:
        return {fmt: self.plan(fmt) for fmt in fusable_formats(program)}

    def _checked(
        self, build: Callable[[bool], Compiled], check: Callable[[Compiled], None]
    ) -> Compiled:
        """With u64 loads and stores if that passes, or else without; or a ShaderFault."""

        def attempt(int64: bool) -> Compiled:
            compiled = build(int64)
            integers.check(self._context, compiled.source)
            check(compiled)
            return compiled

        if not self.int64:
            return attempt(False)
        try:
            return attempt(True)
        except ShaderFault as fault:
            compiled = attempt(False)
            self.int64, self.int64_fault = False, str(fault)
            return compiled

    def _kernel(self, program: Program, layout: Layout, sliced: bool) -> CompiledKernel:
        """Each failure moves the hardware formats on to their next variants."""
        plans = self.plans(program)
        while True:
            build = partial(CompiledKernel, self._context, program, plans, layout, sliced)
            try:
                return self._checked(build, map_check.check)
            except ShaderFault as fault:
                suspects = [fmt for fmt, plan in plans.items() if plan.variant != "emulated"]
                if not suspects:
                    raise no_right_shader("this call", self._context.name, fault) from fault
            plans = plans | {fmt: self.plan(fmt, below=plans[fmt].variant) for fmt in suspects}

    def _reducer(
        self,
        kind: Callable[..., Compiled],
        check: Callable[[Compiled], None],
        form: SumForm | AggregateForm,
    ) -> Compiled:
        return self.checked_reduction(partial(kind, self._context, form), check)

    def checked_reduction(
        self, build: Callable[[bool], Compiled], check: Callable[[Compiled], None]
    ) -> Compiled:
        """`build` is told whether to load u64."""
        try:
            return self._checked(build, check)
        except ShaderFault as fault:
            raise no_right_shader("this reduction", self._context.name, fault) from fault
