"""Iterative refinement of an ill-conditioned float32 system. Usage: refinement.py [N]"""

import sys

import numpy as np

import gpufma

n = int(sys.argv[1]) if sys.argv[1:] else 300
random = np.random.default_rng(0)
left, right = (np.linalg.qr(random.standard_normal((n, n)))[0] for _ in range(2))
A = (left * np.logspace(0, -5, n) @ right).astype(np.float32)  # condition number 1e5
b = random.standard_normal(n).astype(np.float32)
truth = np.linalg.solve(A.astype(np.float64), b)
inverse = np.linalg.inv(A)

residuals = {
    "float32 residual": lambda x: b - A @ x,
    "exact residual": lambda x: gpufma.matmul(A, -x, add=b),
}
for label, residual in residuals.items():
    x = inverse @ b
    for _ in range(6):
        x += inverse @ residual(x)
    print(f"{label}: relative error {np.linalg.norm(x - truth) / np.linalg.norm(truth):.1e}")
