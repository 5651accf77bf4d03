"""(x - 1)**5, expanded, near its root in float32. Usage: multiple_root.py [POINTS]"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import gpufma

coefficients = np.float32([1, -5, 10, -10, 5, -1])
x = np.linspace(0.94, 1.06, int(sys.argv[1]) if sys.argv[1:] else 600, dtype=np.float32)
truth = (x.astype(np.float64) - 1) ** 5
curves = {
    "np.polyval": np.polyval(coefficients, x),
    "gpufma.polyval": gpufma.polyval(coefficients, x),
}

figure, panel = plt.subplots(figsize=(7, 3.5), layout="constrained")
for (label, values), width in zip(curves.items(), (0.6, 2)):
    print(f"{label}: largest error {np.abs(values - truth).max():.1e}")
    panel.plot(x, values, label=label, linewidth=width)
panel.set(xlabel="x", ylabel="(x - 1)^5")
panel.legend()
figure.savefig("multiple_root.png", dpi=90)
