"""Plots the error of float32 dot products against their condition number.

Usage: python -m tools.plot_conditioning [OUT.png]
"""

import sys
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np

import gpufma
from tools.benchmark.plain import Plain

ROWS, LENGTH = 256, 100
PLAIN_DOT = f"""
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> y: array<f32>;
@group(0) @binding(2) var<storage, read_write> dots: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
    var total = 0.0;
    for (var k = id.x * {LENGTH}u; k < (id.x + 1u) * {LENGTH}u; k++) {{
        total = fma(x[k], y[k], total);
    }}
    dots[id.x] = total;
}}
"""


def ill_conditioned(random, bits):
    """Two vectors whose second halves cancel `bits` of the first, and their exact dot product."""
    half = LENGTH // 2
    exponents = np.hstack([random.uniform(0, bits / 2, half), np.linspace(bits / 2, 0, half)])
    x, y = (random.uniform(-1, 1, (2, LENGTH)) * 2**exponents).astype(np.float32)
    total = Fraction(0)
    for k in range(LENGTH):
        if k >= half:
            y[k] = (float(y[k]) - total) / float(x[k])
        total += Fraction(float(x[k])) * Fraction(float(y[k]))
    order = random.permutation(LENGTH)
    return x[order], y[order], total


random, device = np.random.default_rng(0), gpufma.get_device()
x, y, exact = map(np.array, zip(*(ill_conditioned(random, b) for b in np.linspace(0, 100, ROWS))))
condition = np.abs(x.astype(np.float64) * y).sum(axis=1) / abs(exact).astype(np.float64)
shader = Plain(device.wgpu_device, PLAIN_DOT, [x, y, np.zeros(ROWS, np.float32)], ROWS)
shader()
results = {
    "NumPy": np.vecdot(x, y),
    "a plain shader": np.frombuffer(shader.result(), np.float32),
    "NumPy through float64": np.vecdot(x.astype(np.float64), y).astype(np.float32),
    "gpufma": gpufma.vecdot(x, y, device=device),
}

figure, panel = plt.subplots(figsize=(7, 4), layout="constrained")
for (label, values), marker in zip(results.items(), "x+1."):
    errors = [float(min(abs(Fraction(v) / e - 1), 1)) for v, e in zip(values.tolist(), exact)]
    panel.loglog(condition, errors, marker, label=label, markersize=4)
    print(f"{label}: largest relative error {max(errors):.1e}")
panel.axhline(2.0**-24, color="grey", linewidth=0.8, label="one rounding")
panel.set(xlabel="condition number", ylabel="relative error, capped at 1", ylim=(1e-10, 3))
panel.legend(loc="center right")
figure.savefig(sys.argv[1] if sys.argv[1:] else "docs/conditioning.png", dpi=100)
