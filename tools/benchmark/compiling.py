"""How long the driver takes to compile kernels of up to 200 operations."""

import time

import gpufma
from gpufma.backends.wgpu.codegen.layout import Access, Layout
from gpufma.backends.wgpu.codegen.plans import EMULATED, Plan
from gpufma.backends.wgpu.runtime.kernels import CompiledKernel
from gpufma.core.types import FORMATS
from gpufma.ir.tracing import trace_function
from gpufma.placement.device import wgpu_backend

_STEPS = {
    "Horner": lambda total, x, k: gpufma.fma(total, x, 1 / (k + 1.5)),
    "mixed": lambda total, x, k: [
        lambda: total * x,
        lambda: gpufma.fma(total, x, x),
        lambda: total - x,
        lambda: gpufma.fmax(total, x),
        lambda: total + 1 / k,
        lambda: x / total if k % 4 == 1 else gpufma.sqrt(total),
    ][k % 6](),
}
_LENGTHS = (4, 7, 14, 20, 27, 36, 40, 70, 120, 200)


def _plans(backend, fmt):
    """The device's own, and those of a card that fuses and flushes, as DX12 requires."""
    card = Plan("widened" if fmt.width == 16 else "native", frozenset({"subnormals"}))
    return {backend.compiler.plan(fmt), card if fmt.width < 64 else EMULATED}


def compiling(table, device):
    """A software renderer compiles most at the first dispatch; suite first-call times that."""
    backend = wgpu_backend(device)
    for fmt in map(FORMATS.get, table.formats):
        for plan in sorted(_plans(backend, fmt), key=str):
            times = {}
            for name, step in _STEPS.items():
                for length in table.sizes or _LENGTHS:

                    def chain(x, step=step, length=length):
                        total = x
                        for k in range(length):
                            total = step(total, x, k)
                        return total

                    program = trace_function(chain, [fmt]).program
                    start = time.perf_counter()
                    CompiledKernel(
                        backend.context, program, {fmt: plan}, Layout((Access.DENSE,)), False
                    )
                    times[f"{name}, {length} operations"] = time.perf_counter() - start
            worst = max(times, key=times.get)
            table.add(f"compiling {fmt}, {plan}: worst, seconds", times[worst], 5, True, worst)
