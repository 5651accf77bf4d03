"""Decides whether a variant is right on a driver, and with which guards, by running it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpufma.backends.wgpu.checks import formulas
from gpufma.backends.wgpu.codegen.layout import Layout
from gpufma.backends.wgpu.codegen.plans import EMULATED, GUARDS, Plan, hardware_width
from gpufma.backends.wgpu.runtime import streaming
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.errors import ShaderFault
from gpufma.backends.wgpu.runtime.kernels import CompiledKernel
from gpufma.core.types import Format
from gpufma.ir.program import Program

FLOAT64_FEATURES = ("shader-f64", "shader-int64")  # a barrier on an f64 needs a u64


class Verdict(NamedTuple):
    """`plan` is None if the variant cannot be used; `exists` is false if it could not even run."""

    plan: Plan | None
    reason: str
    exists: bool = True


def _failures(context: Context, fmt: Format, plan: Plan) -> dict[str, str]:
    """For each group of cases with a wrong bit, the first canary that has one."""
    batch = formulas.batch_of(fmt)
    # Each case fills a packet, so that a neighbour's guard does not cover for it.
    copies = max(4 // fmt.itemsize, 1)
    operands, expected = (np.repeat(x, copies, axis=1) for x in (batch.operands, batch.expected))
    actual = np.empty_like(expected)

    def compiler(program: Program, layout: Layout, sliced: bool) -> CompiledKernel:
        return CompiledKernel(context, program, {fmt: plan}, layout._replace(narrow=True), sliced)

    streaming.run(context, compiler, batch.program, list(operands), list(actual))
    labels = np.repeat(batch.groups, copies)
    only_sign = ((actual | expected) & fmt.magnitude == 0) & (labels == "ordinary")
    subnormal = (expected & fmt.magnitude) - 1 < fmt.min_normal - 1
    groups = np.where(only_sign, "zero_sign", np.where(subnormal, "subnormals", labels))
    failures: dict[str, str] = {}
    for canary, own_groups, wrong in zip(formulas.NAMES, groups, actual != expected):
        failures = dict.fromkeys(own_groups[wrong].tolist(), canary) | failures
    return failures


def judge(context: Context, fmt: Format, variant: str) -> Verdict:
    if variant == "emulated":
        return Verdict(EMULATED, "needs only u32 arithmetic")
    missing = [name for name in FLOAT64_FEATURES if name not in context.device.features]
    if hardware_width(fmt, variant) == 64 and missing:
        return Verdict(None, f"needs {missing[0]}", exists=False)
    plan = Plan(variant)
    try:
        failures = _failures(context, fmt, plan)
        if failures and failures.keys() <= GUARDS:
            plan = Plan(variant, frozenset(failures))
            failures = _failures(context, fmt, plan)
    except ShaderFault as fault:
        return Verdict(None, str(fault))
    if failures:
        group = "ordinary" if "ordinary" in failures else min(failures)
        return Verdict(
            None, f"fails the {failures[group]} canary" + f" on {group}" * (group in GUARDS)
        )
    guarded = f", guarded for {' and '.join(sorted(plan.guards))}" if plan.guards else ""
    return Verdict(plan, f"passes its canaries{guarded}")
