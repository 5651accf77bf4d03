"""Reference results for bfloat16 hardware. Usage: bfloat16_layer.py [N]

PyTorch computes bfloat16 in float32 and rounds again. Where the float32 result lands on a tie, the
second rounding can go the wrong way.
"""

import sys

import numpy as np
from ml_dtypes import bfloat16

import gpufma

n = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
random = np.random.default_rng(0)
x, weight = random.standard_normal((2, n)).astype(bfloat16)
bias = (random.standard_normal(n) * 10.0 ** random.uniform(-9, 0, n)).astype(bfloat16)
alpha = bfloat16(1.5)


def through_float32(a, b, c):
    return (np.float32(a) * np.float32(b) + np.float32(c)).astype(bfloat16)


layers = {
    "axpy": (gpufma.fma(alpha, x, bias), through_float32(alpha, x, bias)),
    "fma_relu": (gpufma.fma_relu(weight, x, bias), np.maximum(through_float32(weight, x, bias), 0)),
}
for name, (exact, twice) in layers.items():
    wrong = np.flatnonzero(exact != twice)
    first = wrong[0]
    print(f"{name}: {len(wrong)} of {n} differ; at {first}, {exact[first]} against {twice[first]}")
