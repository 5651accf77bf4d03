"""What a driver does to ordinary floating-point code. This informs the report, not the variants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpufma.backends.reference import exact, integer
from gpufma.backends.wgpu.codegen.templates import Shader, render
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.staging import get, put
from gpufma.core import cases
from gpufma.core.types import BFLOAT16, FLOAT16, FLOAT64, INDEX, Bits, Format, Rounding, Type

FINDINGS = (
    "fused", "fused_constants", "contracted", "two_sum", "two_sum_barrier", "subnormals",
    "subnormal_inputs", "subnormal_results", "signed_zero", "infinity", "nan", "rounding",
)  # fmt: skip
_OPERATIONS = ("add", "subtract", "multiply")
_FORMULAS = ("fma", "constants", "multiply_add", "two_sum", "barriers", *_OPERATIONS)
_LONG_LOOP = 200_000


def run_shader(
    context: Context,
    shader: Shader,
    inputs: Sequence[Bits],
    result: Bits,
    element: Type,
    count: int,
) -> Bits:
    """Fill `result` by a shader whose parameters are a zero and `count`."""
    arrays = [
        *(put(context, x, element) for x in inputs),
        context.empty(result.shape, element),
    ]
    windows = [array.window() for array in arrays]
    context.dispatch(context.compile(shader), [0, count], windows, result.shape[-1], 0)
    get(context, arrays[-1], result)
    return result


def loop_limit(context: Context) -> int | None:
    """The number of iterations after which a long loop is cut short, if it is."""
    shader = Shader(render("entry/long_loop.wgsl"), ("zero", "count"), (True,), counted=False)
    (done,) = run_shader(context, shader, [], np.empty(1, INDEX.bits), INDEX, _LONG_LOOP)
    return None if done == _LONG_LOOP else int(done)


def _has(context: Context, fmt: Format) -> bool:
    feature = {FLOAT16: "shader-f16", FLOAT64: "shader-f64"}.get(fmt)
    return fmt is not BFLOAT16 and (feature is None or feature in context.device.features)


def findings(context: Context, fmt: Format) -> dict[str, Any]:
    """Each of `FINDINGS`; None where the adapter lacks the format."""
    if not _has(context, fmt):
        return dict.fromkeys(FINDINGS)
    two = fmt.one + fmt.min_normal
    groups = {
        "ordinary": cases.ordinary(fmt, 1000),
        "signed_zero": cases.every_triple(fmt, [0, fmt.one]),
        "special": cases.every_triple(fmt, [0, two, fmt.infinity - 1, fmt.infinity, fmt.nan]),
        "subnormal_inputs": np.array([[3], [fmt.infinity - fmt.min_normal], [0]], fmt.bits),
        "subnormal_results": np.array(
            [[fmt.min_normal], [fmt.one - fmt.min_normal], [0]], fmt.bits
        ),
    }
    a, b, c = operands = np.hstack(list(groups.values()))
    group = np.repeat(list(groups), [rows.shape[1] for rows in groups.values()])
    # (1 + e)**2 - (1 + 2e) is e**2, or 0 if the product is rounded first.
    epsilon = 2.0 ** -(fmt.precision // 2 + 1)
    int64 = "shader-int64" in context.device.features
    source = render(
        "entry/driver.wgsl",
        t=fmt.suffix,
        formulas=_FORMULAS,
        int64=int64,
        factor=1 + epsilon,
        addend=-1 - 2 * epsilon,
    )
    shader = Shader(source, ("zero", "count"), (False, True), counted=False)
    results = np.empty((len(_FORMULAS), len(a)), fmt.bits)
    run_shader(context, shader, [np.tile(operands, (len(_FORMULAS), 1))], results, fmt, len(a))
    got = dict(zip(_FORMULAS, exact.canonical(results, fmt)))

    def ieee(op: str, *x: Bits, mode: Rounding = Rounding.NEAREST_EVEN) -> Bits:
        return integer.arithmetic(op, fmt, mode)(*x)

    def agrees(formula: str, expected: Bits, where: Bits) -> bool:
        return bool(np.array_equal(got[formula][where], expected[where]))

    def operations_agree(where: Bits) -> bool:
        return all(agrees(op, ieee(op, a, b), where) for op in _OPERATIONS)

    def ordinary(expected: Bits) -> Bits:
        """Normal results of ordinary operands."""
        return (group == "ordinary") & (expected & fmt.magnitude >= fmt.min_normal)

    fused, unfused = ieee("fma", a, b, c), ieee("add", ieee("multiply", a, b), c)
    telling = ordinary(fused) & (fused != unfused)
    error = ieee("subtract", b, ieee("subtract", ieee("add", a, b), a))
    has_nan = exact.isnan(np.stack([ieee(op, a, b) for op in _OPERATIONS]), fmt).any(axis=0)
    subnormals = {
        name: agrees("multiply", ieee("multiply", a, b), group == name)
        for name in ("subnormal_inputs", "subnormal_results")
    }
    modes = (
        mode.name.lower()
        for mode in Rounding
        if all(
            agrees(op, ieee(op, a, b, mode=mode), ordinary(ieee(op, a, b))) for op in _OPERATIONS
        )
    )
    return {
        "fused": agrees("fma", fused, telling),
        "fused_constants": bool(got["constants"].all()),
        "contracted": agrees("multiply_add", fused, telling),
        "two_sum": agrees("two_sum", error, ordinary(error)),
        "two_sum_barrier": agrees("barriers", error, ordinary(error))
        if int64 or fmt is not FLOAT64
        else None,
        "subnormals": all(subnormals.values()),
        **subnormals,
        "signed_zero": operations_agree(group == "signed_zero"),
        "infinity": operations_agree((group == "special") & ~has_nan),
        "nan": operations_agree((group == "special") & has_nan),
        "rounding": next(modes, "other"),
    }
