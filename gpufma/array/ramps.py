"""The numbers 0, 1, 2 and so on, for calls that need their elements' positions."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache
from typing import cast

import numpy as np

from gpufma.array.handle import Handle
from gpufma.core.binary import Bits
from gpufma.core.types import INT32, INT64
from gpufma.placement.device import HOST, Device

SHORT = 1 << 16  # so many are kept on each device, since an upload waits


def _placed(numbers: Bits, kind: Callable[..., Handle], device: Device) -> Handle:
    element = INT32 if numbers.itemsize == 4 else INT64
    return kind(numbers.view(element.bits), element, HOST).to_device(device)


@cache
def _short(kind: Callable[..., Handle], device: Device) -> Handle:
    return _placed(np.arange(SHORT, dtype=np.int32), kind, device)


def ramp(length: int, beside: object) -> Handle | Bits:
    """On the device of an Array, or else NumPy's. It must not be written."""
    if isinstance(beside, Handle) and length <= SHORT:
        return _short(cast(Hashable, type(beside)), beside.device)[:length]
    numbers = np.arange(length, dtype=np.int32 if length < 1 << 31 else np.int64)
    return _placed(numbers, type(beside), beside.device) if isinstance(beside, Handle) else numbers
