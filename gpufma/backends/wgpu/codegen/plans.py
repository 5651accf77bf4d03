"""How each format is computed: its variant, and the guards that the driver needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from gpufma.core.types import Format, Rounding
from gpufma.ir.program import Node

VARIANTS = ("native", "widened", "emulated")
# The operations that have variants.
FUSABLE = frozenset({"fma", "add", "subtract", "multiply"})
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


def variant_of(node: Node, plans: Plans) -> str:
    """The variant that computes a node."""
    if node.op not in FUSABLE or not isinstance(node.type, Format):
        return "emulated"
    variant = plans.get(node.type, EMULATED).variant
    if node.attr != Rounding.NEAREST_EVEN:
        return "emulated" if variant in ("native", "scaled") else variant
    # The driver's own + and * need no widening.
    return (
        "native" if variant == "widened" and node.type.width > 16 and node.op != "fma" else variant
    )


def variants_of(fmt: Format) -> list[str]:
    """Those that exist for `fmt`, fastest first."""
    exists = {"native": fmt.width > 16, "widened": fmt.width < 64, "emulated": True}
    return [variant for variant in VARIANTS if exists[variant]]


def hardware_width(fmt: Format, variant: str) -> int:
    """Of the widest float type that the variant computes in; 0 for none."""
    return {"native": 1, "widened": 2, "emulated": 0}[variant] * fmt.width


def needs_float64(plans: Plans) -> bool:
    return any(hardware_width(fmt, plan.variant) == 64 for fmt, plan in plans.items())
