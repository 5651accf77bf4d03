"""Where NumPy operands run when no device is named: on the host, unless a GPU has proved faster.

Every device gives the same bits, so the choice can rest on the clock. A job tries a GPU only once
its time on the host would have paid for that, so a try at worst about doubles the total.
"""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import TypeVar, cast

import numpy as np

from gpufma.backends import protocol
from gpufma.backends.memory import View
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.caching import per_program
from gpufma.ir.jobs import Fused, Job, Map, Reduction
from gpufma.ir.program import Program
from gpufma.ir.slicing import Nest, loop_counts, nest_of
from gpufma.placement.device import HOST, Device, all_devices, checked_variant
from gpufma.placement.selection import get_device

Result = TypeVar("Result")

# Seconds: to open an adapter and compile a short job, to compile each further operation, for a step
# on the smallest GPUs, and for a round trip, which no call on an adapter beats by much.
_OPENING, _COMPILING, _STEP, _ROUND_TRIP = 2.0, 0.01, 2.5e-9, 5.5e-4
_FEW_STEPS = 1 << 17  # too few to be worth timing
_IN_PLACE_BYTES = 1 << 26
_TRIALS = 2  # the first call on a device also compiles


# Gives the default device, if the user named one. What is prepared holds only for that value.
setting = partial(os.environ.get, "GPUFMA_DEVICE")


@dataclass
class _Account:
    """Of one job, at one size within a factor of two."""

    credit: float = 0.0  # seconds on the host, less those of the trials on a GPU
    # The best seconds for each step so far.
    on_host: list[float] = field(default_factory=list)
    on_gpu: list[float] = field(default_factory=list)


@lru_cache(maxsize=1024)
def _account(job_hash: int, size_class: int) -> _Account:
    """The hash keeps no program alive, and a collision only costs time."""
    return _Account()


@per_program
def _operations(program: Program) -> Nest:
    return nest_of(program, lambda _: 1)


def _steps(job: Job, operands: Sequence[View], results: Shape) -> int:
    shape = job.shape if isinstance(job, Fused) else operands[0].shape if operands else ()
    elements = math.prod(results if isinstance(job, Map) else shape)
    return elements * (1 + _operations(job.program).total(loop_counts(job.program, operands)))


def _has_memory_cap() -> bool:
    """Drivers reserve much address space, and crash where they get none."""
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def _best_gpu() -> Device | None:
    """Listing the adapters opens none of them."""
    found = [] if _has_memory_cap() else all_devices(checked_variant("auto"))
    return next((device for device in found if device.kind == "gpu"), None)


def _is_gpus_turn(account: _Account, job: Job, steps: int) -> bool:
    if len(account.on_host) < _TRIALS or account.on_host[0] * steps < _ROUND_TRIP:
        return False
    if len(account.on_gpu) == _TRIALS:
        return account.on_gpu[0] < account.on_host[0]
    compiling = 0 if account.on_gpu else _OPENING + _COMPILING * _operations(job.program).once()
    return account.credit >= compiling + _STEP * steps


def routed(
    job: Job, operands: Sequence[View], results: Shape, work: Callable[[Device], Result]
) -> Result:
    """`work`, which runs `job`, on the default device; again on the host if a GPU fails."""
    if setting():
        return work(get_device())
    kind: object = job
    if isinstance(job, Reduction):  # its speed depends on how long the sums are, and on repeats
        length = math.prod(operands[0].shape[len(results) :])
        kind = job, length.bit_length(), tuple(stride == 0 for stride in operands[0].strides)
    steps = _steps(job, operands, results)
    account = _account(hash(kind), steps.bit_length())

    def timed(device: Device, best: list[float]) -> Result:
        start = time.perf_counter()
        result = work(device)
        seconds = time.perf_counter() - start
        account.credit += seconds if device is HOST else -seconds
        best[:] = sorted([*best, seconds / steps])[:_TRIALS]
        return result

    if _is_gpus_turn(account, job, steps):
        arrays = sum(x.ndim > 0 for x in operands) + len(job.program.outputs)
        # An error that is not the adapter's comes again on the host.
        with contextlib.suppress(Exception):
            gpu = _best_gpu()
            if gpu and gpu._backend.binds(arrays):
                return timed(gpu, account.on_gpu)
        account.on_gpu[:] = [math.inf] * _TRIALS
    return timed(HOST, account.on_host)


def _in_place_work(
    job: Map, inputs: Sequence[Bits], outputs: Sequence[Bits], on_host: Callable[[Device], None]
) -> Callable[[Device], None]:
    """If an adapter fails midway, the host goes on from the first box that was not written."""
    size = _IN_PLACE_BYTES // sum(x.itemsize for x in outputs)
    boxes = deque(blocks.boxes(outputs[0].shape, size))
    count = len(boxes)

    def work(place: Device) -> None:
        if place is HOST and len(boxes) == count:
            on_host(place)
            return
        while boxes:
            targets = [blocks.within(x, boxes[0]) for x in outputs]
            results = targets if place is HOST else [np.empty(x.shape, x.dtype) for x in targets]
            protocol.run(place._backend, job, job.program.parts(inputs, boxes[0]), results)
            for target, result in zip(targets, results):
                target[...] = result
            boxes.popleft()

    return work


def prepare(job: Job, operands: Sequence[View], results: Sequence[View]) -> protocol.Run:
    """As a back end's `prepare`, for NumPy's arrays."""
    checked_variant("auto")  # so that a bad setting fails now, and not at some later call
    # A loop's count may change from call to call.
    is_short = not job.program.loops and _steps(job, operands, results[0].shape) < _FEW_STEPS
    if is_short and not setting():
        return HOST._backend.prepare(job, operands, results)
    runs: dict[Device, protocol.Run] = {}

    def run(operands: Sequence[View], results: Sequence[View]) -> None:
        def work(place: Device) -> None:
            if place not in runs:
                runs[place] = place._backend.prepare(job, operands, results)
            runs[place](operands, results)

        inputs, outputs = cast("tuple[list[Bits], list[Bits]]", (operands, results))
        if isinstance(job, Map) and any(np.may_share_memory(x, y) for x in inputs for y in outputs):
            routed(job, operands, results[0].shape, _in_place_work(job, inputs, outputs, work))
        else:
            routed(job, operands, results[0].shape, work)

    return run
