"""What the include's functions cost in a user's own compute-bound loop."""

import numpy as np

import gpufma

from .plain import Plain
from .timing import race

_ELEMENTS, _ITERATIONS = 1 << 16, 256
_LOOP = """
@group(0) @binding(0) var<storage, read> zero: array<u32>;
@group(0) @binding(1) var<storage, read_write> data: array<{type}>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
    {feed} = zero[0];
    let x = data[id.x];
    var s = x;
    let count = {iterations}u + zero[0];
    for (var i = 0u; i < count; i++) {{
        s = {step};
    }}
    data[id.x + {elements}u] = s;
}}
"""
# The function, its dtype, the WGSL type of a value, and one step of the loop.
_CASES = [
    (gpufma.fma, "float32", "f32", "gpufma_fma_f32(s, x, x)"),
    (gpufma.two_sum, "float32", "f32", "dot(gpufma_two_sum_f32(s, x), vec2(0.5))"),
    (gpufma.two_prod, "float32", "f32", "dot(gpufma_two_prod_f32(s, x), vec2(1.0)) + x"),
    (gpufma.divide, "float32", "f32", "gpufma_divide_f32(x, s)"),
    (gpufma.fma, "float16", "u32", "gpufma_fma_f16x2(s, x, x)"),
    (gpufma.fma, "bfloat16", "u32", "gpufma_fma_bf16x2(s, x, x)"),
    (gpufma.fma, "float64", "vec2<u32>", "gpufma_fma_f64(s, x, x)"),
    (gpufma.divide, "float64", "vec2<u32>", "gpufma_divide_f64(x, s)"),
    (gpufma.DoubleWord, "float32", "vec2<f32>", "gpufma_add_dwf32(gpufma_multiply_dwf32(s, x), x)"),
]


def _loop(device, include, dtype, kind, step):
    count = 2 * _ELEMENTS * (8 if "vec2" in kind else 4) // np.dtype(dtype).itemsize
    data = np.random.default_rng(0).uniform(0.1, 0.9, count).astype(dtype)
    if kind == "vec2<f32>":
        data[1::2] *= 2.0**-26
    feed = "gpufma_runtime_zero" if "runtime_zero" in include else "_"
    source = _LOOP.format(
        type=kind, step=step, feed=feed, iterations=_ITERATIONS, elements=_ELEMENTS
    )
    return Plain(device.wgpu_device, include + source, [np.zeros(1, "u4"), data], _ELEMENTS)


def include(table, device):
    baseline = _loop(device, "", "float32", "f32", "s * x + x")
    for function, dtype, kind, step in _CASES:
        loops = [
            _loop(device, gpufma.wgsl(function, dtype=dtype, device=d), dtype, kind, step)
            for d in (None, device)
        ]
        plain, emulated, tailored = race(baseline, *loops, seconds=0.3)
        case = f"{function.__name__}, {dtype}: the default include / plain s*x+x"
        table.add(case, emulated / plain, detail=f"with device=: {tailored / plain:.1f}")
