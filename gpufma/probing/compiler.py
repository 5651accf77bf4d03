"""Gives each kernel the fastest variants that are right on one adapter."""

from __future__ import annotations

import contextlib
from functools import cache, lru_cache

from gpufma.codegen.layout import Layout
from gpufma.codegen.operations import FUSABLE
from gpufma.codegen.plans import VARIANTS, Plan, variants_of
from gpufma.formats import Format
from gpufma.probing import canaries, selfcheck
from gpufma.program.graph import Program
from gpufma.runtime.context import Context, DriverError
from gpufma.runtime.kernels import CompiledKernel

# Verdicts live in memory only: a stale one on disk could give wrong bits.
verdict = cache(canaries.judge)


def passing_variants(context: Context, fmt: Format) -> list[str]:
    return [name for name in variants_of(fmt) if verdict(context, fmt, name).plan]


class Compiler:
    """Use it with the context held. `variant` is "auto" or the one that the user named."""

    def __init__(self, context: Context, variant: str) -> None:
        self._context = context
        self._variant = variant
        self.int64 = variant != "emulated" and "shader-int64" in context.device.features
        self.kernel = lru_cache(maxsize=512)(self._compile)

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
        raise AssertionError("emulated always passes")

    def plans(self, program: Program) -> dict[Format, Plan]:
        rounded = {node.type for node in program.nodes if node.op in FUSABLE}
        return {fmt: self.plan(fmt) for fmt in program.formats if fmt in rounded}

    def _compile(self, program: Program, layout: Layout, sliced: bool) -> CompiledKernel:
        """Whatever goes beyond u32 is checked. A failure drops the variants, and at last u64."""
        plans, int64 = self.plans(program), self.int64
        while True:
            suspects = [fmt for fmt, plan in plans.items() if plan.variant != "emulated"]
            if not suspects and not int64:
                return CompiledKernel(self._context, program, plans, layout, sliced)
            with contextlib.suppress(DriverError):
                kernel = CompiledKernel(self._context, program, plans, layout, sliced, int64)
                if not (int64 or kernel.shader.hardware_formats) or selfcheck.passes(kernel):
                    return kernel
            int64 = int64 and bool(suspects)
            plans = plans | {fmt: self.plan(fmt, below=plans[fmt].variant) for fmt in suspects}
