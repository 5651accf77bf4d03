"""`Device`: the host or an adapter, behind one interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from gpufma.backends.memory import Resident
from gpufma.backends.reference import evaluator, summing
from gpufma.backends.wgpu.codegen.layout import Layout
from gpufma.core.types import Bits, Shape, Type
from gpufma.ir.jobs import Extreme, Partial, Sum
from gpufma.ir.program import Program

# An Array's elements: NumPy's bits on the host, a `Resident` on an adapter.
Data: TypeAlias = Bits | Resident


class Device:
    """Where arithmetic runs. Get one from `get_device` or `devices`.

    `name`, `kind` ("gpu", "software" or "host"), `backend`, `driver`, `variant`, `synchronize`,
    `from_wgpu` and `wgpu_device` are public. The other methods serve the library.
    """

    name: str
    kind: str
    backend: str | None
    driver: str
    variant: str
    # Devices that differ only in their variant have the same memory, and share Arrays.
    memory: object

    @staticmethod
    def from_wgpu(gpu_device: Any, *, variant: str = "auto") -> Device:
        """Compute on a `wgpu.GPUDevice` of your own, with the features that it was given."""
        from gpufma.placement.selection import adopted

        return adopted(gpu_device, variant)

    @property
    def wgpu_device(self) -> Any:
        """The `wgpu.GPUDevice` that holds this device's Arrays."""
        raise ValueError("the host has no wgpu device and no buffers; use an adapter")

    def synchronize(self) -> None:
        """Wait for all work on this device. RuntimeError if the driver lost any."""

    def __repr__(self) -> str:
        details = [self.kind, self.backend, self.variant if self.variant != "auto" else None]
        return f"<Device {self.name!r}: {', '.join(filter(None, details))}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from gpufma.placement.selection import reopen

        return reopen, (self.name, self.backend, self.variant)

    def is_usable(self) -> bool:
        """Whether it opens, and has not been lost."""
        return True

    def binds(self, arrays: int) -> bool:
        """Whether a kernel with so many inputs and outputs is sure to fit."""
        return True

    def share(self, data: Any) -> Any:
        """The `GPUBuffer` of an array, with all earlier work on it submitted."""
        raise ValueError("an Array on the host has no GPUBuffer; move it with .to_device()")

    def empty(self, shape: Shape, element: Type) -> Any:
        raise NotImplementedError

    def copy(self, source: Any, target: Any) -> None:
        """`source` broadcasts to `target`, which it does not overlap and which is not empty."""
        raise NotImplementedError

    def run(self, program: Program, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Inputs broadcast to the non-empty outputs, and overlap none but by coinciding."""
        raise NotImplementedError

    def reduce(self, job: Sum | Extreme, views: Sequence[Any], output: Any) -> None:
        """The views have the axes of the output, then at least one more; none is empty."""
        raise NotImplementedError

    def partial_sums(self, job: Sum, views: Sequence[Any], kept: int) -> Partial:
        """As `reduce`, without the rounding."""
        raise NotImplementedError

    def source(self, program: Program, layout: Layout, sliced: bool) -> str:
        """The WGSL that runs a program."""
        raise NotImplementedError


class Host(Device):
    name = kind = memory = "host"
    backend = None
    driver = f"NumPy {np.__version__}"
    variant = "auto"

    def __init__(self, integers_only: bool = False) -> None:
        """`integers_only` leaves the processor's floats out, which makes a reference for them."""
        self._integers_only = integers_only

    def empty(self, shape: Shape, element: Type) -> Bits:
        return np.empty(shape, element.bits)

    def copy(self, source: Bits, target: Bits) -> None:
        target[...] = source

    def run(self, program: Program, inputs: Sequence[Bits], outputs: Sequence[Bits]) -> None:
        evaluator.run(program, inputs, outputs, self._integers_only)

    def reduce(self, job: Sum | Extreme, views: Sequence[Bits], output: Bits) -> None:
        if isinstance(job, Sum):
            summing.exact_sum(job, views, output)
        else:
            summing.extreme(job, views[0], output)

    def partial_sums(self, job: Sum, views: Sequence[Bits], kept: int) -> Partial:
        return summing.partial_sums(job, views, kept)

    def source(self, program: Program, layout: Layout, sliced: bool) -> str:
        from gpufma.backends.wgpu.codegen.map_shader import kernel_shader

        return kernel_shader(program, {}, layout).shader.source


HOST = Host()
