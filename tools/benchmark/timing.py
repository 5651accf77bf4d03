"""Times contenders side by side, and prints each ratio beside its target."""

import importlib
import statistics
import time
from dataclasses import dataclass, field

import ml_dtypes  # noqa: F401 - teaches NumPy the name bfloat16
import numpy as np

N = 1 << 23


def race(*contenders, seconds=1.0, rounds=5, warm_up=1, lead_in=0.0):
    """The median time of each function. They take turns, so that noise hits all alike.

    Each turn begins with `lead_in` seconds of untimed calls, in which the idle threads of the last
    contender's BLAS or OpenMP stop spinning.
    """
    repeats = []
    for contender in contenders:
        for _ in range(warm_up):
            contender()
        start = time.perf_counter()
        contender()
        repeats.append(max(1, int(0.002 / (time.perf_counter() - start))))
    times = [[] for _ in contenders]
    deadline = time.perf_counter() + seconds
    while len(times[0]) < rounds or time.perf_counter() < deadline:
        for contender, count, own in zip(contenders, repeats, times):
            ready = time.perf_counter() + lead_in
            while time.perf_counter() < ready:
                contender()
            start = time.perf_counter()
            for _ in range(count):
                contender()
            own.append((time.perf_counter() - start) / count)
    return [statistics.median(own) for own in times]


def finished(device, function, *args, **options):
    """A contender that calls `function` and waits for `device`."""

    def contender():
        function(*args, **options)
        device.synchronize()

    return contender


def normal(dtype, *shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def duration(seconds):
    return (
        f"{seconds * 1e3:.3g} ms"
        if 1e-3 <= seconds < 1
        else f"{seconds:.3g} s"
        if seconds >= 1
        else f"{seconds * 1e6:.3g} us"
    )


@dataclass
class Table:
    # What the sweeps are narrowed to.
    operations: tuple
    formats: tuple
    sizes: tuple
    rows: list = field(default_factory=list)

    def chosen(self, operations):
        return [item for item in operations.items() if item[0] in (self.operations or operations)]

    def add(self, case, value, target=None, at_most=False, detail=""):
        missed = target is not None and bool(value > target if at_most else value < target)
        bound = "" if target is None else f"{'<=' if at_most else '>='} {target:g}"
        print(
            f"| {case:<68} | {value:8.2f} | {bound:<7} | {'MISS' * missed:<4} | {detail}",
            flush=True,
        )
        self.rows.append(
            {"case": case, "value": value, "target": bound, "missed": missed, "detail": detail}
        )

    def speedup(self, case, ours, theirs, target=None, **options):
        """How many times as fast `ours` is."""
        own, other = race(ours, theirs, **options)
        self.add(case, other / own, target, detail=f"{duration(own)} against {duration(other)}")

    def slowdown(self, case, ours, theirs, target=None, **options):
        """How many times as long `ours` takes."""
        own, other = race(ours, theirs, **options)
        self.add(case, own / other, target, True, f"{duration(own)} against {duration(other)}")

    def peer(self, name):
        """A library to compare with, or None."""
        try:
            return importlib.import_module(name)
        except ImportError:
            self.skip(f"comparisons with {name}", "it is not installed")

    def skip(self, case, reason):
        print(f"| {case:<68} | not measured: {reason}", flush=True)
