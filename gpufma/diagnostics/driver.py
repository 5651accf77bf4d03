"""What a driver does to ordinary floating-point code. This informs the report, not the variants."""

from __future__ import annotations

import numpy as np

from gpufma.backends import protocol
from gpufma.backends.reference import exact
from gpufma.backends.reference.backend import REFERENCE
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.core import cases
from gpufma.core.binary import Bits
from gpufma.core.rounding import ROUNDINGS, Rounding
from gpufma.core.types import BFLOAT16, FLOAT16, FLOAT64, INDEX, Format
from gpufma.diagnostics import experiments
from gpufma.ir.jobs import Map
from gpufma.ir.tracing import trace_function
from gpufma.ir.values import active
from gpufma.ops.arithmetic import ADD, FMA, MULTIPLY, SUBTRACT
from gpufma.ops.record import Operation

FINDINGS = (
    "fused", "fused_constants", "contracted", "two_sum", "two_sum_barrier", "subnormals",
    "subnormal_inputs", "subnormal_results", "signed_zero", "infinity", "nan", "rounding",
)  # fmt: skip
# Those that WGSL has operators for.
_OPERATIONS = (ADD, SUBTRACT, MULTIPLY)
_FORMULAS = (
    "fma", "constants", "multiply_add", "two_sum", "barriers", *(op.name for op in _OPERATIONS),
)  # fmt: skip
_LONG_LOOP = 200_000


def loop_limit(context: Context) -> int | None:
    """The number of iterations after which a long loop is cut short, if it is."""
    source = experiments.source("long_loop.wgsl")
    (done,) = experiments.run(context, source, [], np.empty(1, INDEX.bits), INDEX, _LONG_LOOP)
    return None if done == _LONG_LOOP else int(done)


def _has(context: Context, fmt: Format) -> bool:
    feature = {FLOAT16: "shader-f16", FLOAT64: "shader-f64"}.get(fmt)
    return fmt is not BFLOAT16 and (feature is None or feature in context.device.features)


def _groups(fmt: Format) -> dict[str, Bits]:
    """Operands that each show one kind of flaw."""
    two, half = fmt.one + fmt.min_normal, fmt.one - fmt.min_normal
    return {
        "ordinary": cases.ordinary(fmt, 1000),
        "signed_zero": cases.every_triple(fmt, [0, fmt.one]),
        "special": cases.every_triple(fmt, [0, two, fmt.infinity - 1, fmt.infinity, fmt.nan]),
        "subnormal_inputs": np.array([[3], [fmt.infinity - fmt.min_normal], [0]], fmt.bits),
        "subnormal_results": np.array([[fmt.min_normal], [half], [0]], fmt.bits),
    }


def _formulas(context: Context, fmt: Format, operands: Bits, has_int64: bool) -> dict[str, Bits]:
    """The driver's results of each formula."""
    source = "enable f16;\n\n" * (fmt is FLOAT16) + experiments.source(
        "driver.wgsl",
        float_type=fmt.suffix,
        formulas=_FORMULAS,
        has_int64=has_int64,
        epsilon=2.0 ** -(fmt.precision // 2 + 1),
    )
    count, copies = operands.shape[1], np.tile(operands, (len(_FORMULAS), 1))
    results = np.empty((len(_FORMULAS), count), fmt.bits)
    experiments.run(context, source, [copies], results, fmt, count)
    return dict(zip(_FORMULAS, exact.canonical(results, fmt)))


def findings(context: Context, fmt: Format) -> dict[str, bool | str | None]:
    """Each of `FINDINGS`; None where the adapter lacks the format."""
    if not _has(context, fmt):
        return dict.fromkeys(FINDINGS)
    groups = _groups(fmt)
    a, b, c = operands = np.hstack(list(groups.values()))
    group = np.repeat(list(groups), [rows.shape[1] for rows in groups.values()])
    has_int64 = "shader-int64" in context.device.features
    got = _formulas(context, fmt, operands, has_int64)

    def ieee(op: Operation, *rows: Bits, mode: Rounding = Rounding.NEAREST_EVEN) -> Bits:
        traced = trace_function(lambda *x: active().apply(op, x, mode), [fmt] * len(rows))
        result = np.empty_like(a)
        protocol.run(REFERENCE, Map(traced.program), rows, [result])
        return result

    def agrees(formula: str, expected: Bits, where: Bits) -> bool:
        return bool(np.array_equal(got[formula][where], expected[where]))

    def operations_agree(where: Bits) -> bool:
        return all(agrees(op.name, nearest[op], where) for op in _OPERATIONS)

    def ordinary(expected: Bits) -> Bits:
        """Normal results of ordinary operands."""
        return (group == "ordinary") & (expected & fmt.magnitude >= fmt.min_normal)

    def rounds(mode: Rounding) -> bool:
        return all(
            agrees(op.name, ieee(op, a, b, mode=mode), ordinary(nearest[op])) for op in _OPERATIONS
        )

    nearest = {op: ieee(op, a, b) for op in _OPERATIONS}
    fused, unfused = ieee(FMA, a, b, c), ieee(ADD, nearest[MULTIPLY], c)
    telling = ordinary(fused) & (fused != unfused)
    error = ieee(SUBTRACT, b, ieee(SUBTRACT, nearest[ADD], a))
    has_nan = exact.isnan(np.stack(list(nearest.values())), fmt).any(axis=0)
    has_barrier = has_int64 or fmt is not FLOAT64
    subnormals = {
        name: agrees(MULTIPLY.name, nearest[MULTIPLY], group == name)
        for name in ("subnormal_inputs", "subnormal_results")
    }
    return {
        "fused": agrees("fma", fused, telling),
        "fused_constants": bool(got["constants"].all()),
        "contracted": agrees("multiply_add", fused, telling),
        "two_sum": agrees("two_sum", error, ordinary(error)),
        "two_sum_barrier": agrees("barriers", error, ordinary(error)) if has_barrier else None,
        "subnormals": all(subnormals.values()),
        **subnormals,
        "signed_zero": operations_agree(group == "signed_zero"),
        "infinity": operations_agree((group == "special") & ~has_nan),
        "nan": operations_agree((group == "special") & has_nan),
        "rounding": next((name for name, mode in ROUNDINGS.items() if rounds(mode)), "other"),
    }
