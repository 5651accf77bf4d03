"""Where NumPy operands run when no device is named: on whichever has been faster for that job.

Every device gives the same bits, so the choice can rest on the clock.
"""

from __future__ import annotations

import math
import os
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import TypeVar, cast

import numpy as np

from gpufma.backends import protocol
from gpufma.backends.memory import View
from gpufma.backends.reference import costs
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.ir.jobs import Job, Map
from gpufma.placement.device import HOST, Device
from gpufma.placement.selection import get_device

Result = TypeVar("Result")

_SECONDS_PER_PASS = 2.5e-10
_ROUND_TRIP = 5.5e-4  # seconds, which no call on an adapter beats by much
_LONG = 1.0  # seconds, about what opening an adapter takes
_IN_PLACE_BYTES = 1 << 26
_TRIALS = 2  # the first call on a device also prepares the program


def _stays_on_host(passes: float) -> bool:
    """For a job of so many passes over one element, even an estimate four times too low."""
    return 4 * passes * _SECONDS_PER_PASS < _ROUND_TRIP and not os.environ.get("GPUFMA_DEVICE")


@lru_cache(maxsize=1024)
def _record(job_hash: int, size_class: int) -> tuple[list[float], list[float]]:
    """The best seconds for each pass so far, on the host and on the adapter.

    The hash keeps no program alive, and a collision only costs time.
    """
    return [], []


def _prefers_adapter(host: list[float], adapter: list[float], passes: float) -> bool:
    on_host = min(host, default=_SECONDS_PER_PASS)
    if on_host * passes < (_ROUND_TRIP if host else _LONG):
        return False
    if len(adapter) < _TRIALS:
        return True
    # The host gets its remaining trials unless it is clearly slower.
    return min(adapter) * (1 if len(host) >= _TRIALS else 3) < on_host


def routed(
    job: Job, operands: Sequence[View], results: Shape, work: Callable[[Device], Result]
) -> Result:
    """`work`, which runs `job`, on the default device; again on the host if an adapter fails."""
    passes = costs.passes(job, operands, math.prod(results))
    if _stays_on_host(passes):
        return work(HOST)
    if os.environ.get("GPUFMA_DEVICE"):
        return work(get_device())
    kind: Hashable = job
    if not isinstance(job, Map):  # its speed depends on how long the sums are, and on repeats
        length = math.prod(operands[0].shape[len(results) :])
        kind = job, length.bit_length(), tuple(stride == 0 for stride in operands[0].strides)
    arrays = sum(x.ndim > 0 for x in operands) + len(job.program.outputs)
    host, adapter = _record(hash(kind), passes.bit_length())
    device = get_device() if _prefers_adapter(host, adapter, passes) else HOST
    if device is not HOST and device._backend.binds(arrays):
        try:
            return _timed(work, device, passes, adapter)
        except Exception:  # an error that is not the adapter's comes again on the host
            adapter[:] = [math.inf] * _TRIALS
    return _timed(work, HOST, passes, host)


def _timed(
    work: Callable[[Device], Result], device: Device, passes: float, best: list[float]
) -> Result:
    start = time.perf_counter()
    result = work(device)
    best[:] = sorted([*best, (time.perf_counter() - start) / passes])[:_TRIALS]
    return result


def _in_place_work(
    job: Map, inputs: Sequence[Bits], outputs: Sequence[Bits]
) -> Callable[[Device], None]:
    """If an adapter fails midway, the host goes on from the first box that was not written."""
    size = _IN_PLACE_BYTES // sum(x.itemsize for x in outputs)
    boxes = deque(blocks.boxes(outputs[0].shape, size))

    def work(place: Device) -> None:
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
    runs = {HOST: HOST._backend.prepare(job, operands, results)}
    # A loop's count may change from call to call.
    passes = math.inf if job.program.loops else costs.passes(job, operands, results[0].size)

    def run(operands: Sequence[View], results: Sequence[View]) -> None:
        if _stays_on_host(passes):
            runs[HOST](operands, results)
            return

        def work(place: Device) -> None:
            if place not in runs:
                runs[place] = place._backend.prepare(job, operands, results)
            runs[place](operands, results)

        inputs, outputs = cast("tuple[list[Bits], list[Bits]]", (operands, results))
        if isinstance(job, Map) and any(np.may_share_memory(x, y) for x in inputs for y in outputs):
            routed(job, operands, results[0].shape, _in_place_work(job, inputs, outputs))
        else:
            routed(job, operands, results[0].shape, work)

    return run
