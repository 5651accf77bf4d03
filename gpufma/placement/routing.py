"""Where NumPy operands run when no device is named: on whichever has been faster for that job.

Every device gives the same bits, so the choice can rest on the clock.
"""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TypeVar

from gpufma.placement.device import HOST, Device
from gpufma.placement.selection import get_device

Result = TypeVar("Result")

_SECONDS_PER_PASS = 2.5e-10
_ROUND_TRIP = 5.5e-4  # seconds, which no call on an adapter beats by much
_LONG = 1.0  # seconds, about what opening an adapter takes
_TRIALS = 2  # the first call on a device also prepares the program


def stays_on_host(passes: float) -> bool:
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


def run(job: Hashable, passes: float, arrays: int, work: Callable[[Device], Result]) -> Result:
    """`work` on the default device. `passes` estimates the host's time, and `arrays` are bound.

    If the adapter fails, `work` is called again, with the host.
    """
    if stays_on_host(passes):
        return work(HOST)
    if os.environ.get("GPUFMA_DEVICE"):
        return work(get_device())
    host, adapter = _record(hash(job), int(passes).bit_length())
    device = get_device() if _prefers_adapter(host, adapter, passes) else HOST
    if device is not HOST and device.binds(arrays):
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
