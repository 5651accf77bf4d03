"""A deep zoom that plain float32 cannot resolve. Usage: mandelbrot.py [PIXELS]"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import gpufma


@gpufma.kernel(static=("dtype",))
def escape_time(real, imaginary, iterations, dtype):
    cx, cy = gpufma.astype(real, dtype), gpufma.astype(imaginary, dtype)

    def step(i, state):
        x, y, count = state
        xx, yy = x * x, y * y
        return xx - yy + cx, (x + x) * y + cy, gpufma.where(xx + yy <= 4, count + 1, count)

    return gpufma.loop(iterations, step, (cx, cy, np.float32(0)))[2]


pixels = int(sys.argv[1]) if sys.argv[1:] else 256
offsets = np.linspace(-5e-10, 5e-10, pixels)
real, imaginary = -0.743643887037151 + offsets, 0.131825904205330 + offsets[:, np.newaxis]
runs = {
    "float32": (np.float32, "auto"),
    "DoubleWord over float32": (gpufma.DoubleWord["float32"], "auto"),
    "emulated float64": (np.float64, "emulated"),
}

figure, panels = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
for panel, (title, (dtype, variant)) in zip(panels, runs.items()):
    counts = escape_time(real, imaginary, 3000, dtype, device=gpufma.get_device(variant=variant))
    print(f"{title}: {len(np.unique(counts))} different escape times")
    panel.imshow(counts, cmap="magma", vmax=np.percentile(counts, 97), origin="lower")
    panel.set(title=title, xticks=[], yticks=[])
figure.savefig("mandelbrot.png", dpi=90)
