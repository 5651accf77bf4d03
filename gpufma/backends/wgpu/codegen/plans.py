"""How each format is computed: its variant, and the guards that the driver needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from gpufma.core.rounding import Rounding
from gpufma.core.types import Format, require_format
from gpufma.ir.program import Apply, Program, Statement
from gpufma.ops.arithmetic import ADD, FMA, MULTIPLY, SUBTRACT

VARIANTS = ("native", "widened", "emulated")
# The operations that have variants.
FUSABLE = frozenset({FMA, ADD, SUBTRACT, MULTIPLY})
# The flaws that a guard can make up for.
GUARDS = frozenset({"subnormals", "zero_sign", "specials"})


class Plan(NamedTuple):
    variant: str = "emulated"
    guards: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return self.variant + ", guarded" * bool(self.guards)


Plans: TypeAlias = Mapping[Format, Plan]
EMULATED = Plan()


def careful_plans(plans: Plans) -> Plans:
    """For elements that a guard flagged. "scaled" is no variant of its own: see scaled.wgsl."""
    return {
        fmt: Plan("scaled")
        for fmt, plan in plans.items()
        if plan == Plan("native", frozenset({"subnormals"}))
    }


def variant_of(program: Program, statement: Statement, plans: Plans) -> str:
    """The variant that computes a statement."""
    if not isinstance(statement, Apply) or statement.op not in FUSABLE:
        return "emulated"
    fmt = require_format(program.types[statement.result])
    variant = plans.get(fmt, EMULATED).variant
    if statement.rounding != Rounding.NEAREST_EVEN:
        return "emulated" if variant in ("native", "scaled") else variant
    # The driver's own + and * need no widening.
    return (
        "native" if variant == "widened" and fmt.width > 16 and statement.op is not FMA else variant
    )


def fusable_formats(program: Program) -> list[Format]:
    """Those in which it has operations with variants."""
    used = {program.types[s.result] for s in program.applications if s.op in FUSABLE}
    return [fmt for fmt in program.formats if fmt in used]


def hardware_formats(program: Program, plans: Plans) -> list[Format]:
    """Those in which it computes with the driver's floats."""
    used = {
        program.types[s.result]
        for s in program.applications
        if variant_of(program, s, plans) != "emulated"
    }
    return [fmt for fmt in program.formats if fmt in used]


def variants_of(fmt: Format) -> list[str]:
    """Those that exist for `fmt`, fastest first."""
    exists = {"native": fmt.width > 16, "widened": fmt.width < 64, "emulated": True}
    return [variant for variant in VARIANTS if exists[variant]]


def hardware_width(fmt: Format, variant: str) -> int:
    """Of the widest float type that the variant computes in; 0 for none."""
    return {"native": 1, "widened": 2, "emulated": 0}[variant] * fmt.width


def needs_float64(plans: Plans) -> bool:
    return any(hardware_width(fmt, plan.variant) == 64 for fmt, plan in plans.items())
