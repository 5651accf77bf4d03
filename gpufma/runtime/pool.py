"""Reuses storage buffers: a new one costs an allocation and a pass that clears it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

import wgpu

from gpufma.runtime.resident import Buffer, padded

_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
# Idle buffers may take this much, or as much as those in use.
_IDLE_BYTES = 256 << 20


class Pool:
    """Not thread-safe. `settle` finishes all work and drops all references to buffers."""

    def __init__(self, device: Any, settle: Callable[[], None]) -> None:
        self._device = device
        self._settle = settle
        self._largest: int = device.limits["max-buffer-size"] & ~255
        self._returned: deque[Any] = deque()
        # Without this, collecting a reference cycle would release a buffer as it is returned.
        self._owned: set[Any] = set()
        self._idle: dict[int, list[Any]] = {}  # by size, least recently returned first
        self._idle_bytes = 0
        self._used_bytes = 0

    def allocate(self, nbytes: int) -> Buffer:
        size = padded(nbytes)
        if size > self._largest:
            raise MemoryError(
                f"{nbytes:,} bytes exceed this adapter's largest buffer of {self._largest:,}; "
                "pass NumPy arrays, which stream through in chunks"
            )
        step = max(1 << size.bit_length() - 4, 256)  # eight sizes to an octave
        size = min(-(-size // step) * step, self._largest)
        self._collect()
        if self._idle.get(size):
            raw = self._idle[size].pop()
            self._idle_bytes -= size
        else:
            self.trim()
            raw = self._create(size)
            self._owned.add(raw)
        self._used_bytes += size
        return Buffer(raw, self._returned)

    def share(self, buffer: Buffer) -> None:
        """Give a buffer up to the user for good."""
        if buffer.pool is not None:
            self._used_bytes -= buffer.raw.size
            self._owned.remove(buffer.raw)
        buffer.pool, buffer.shared = None, True

    def _collect(self) -> None:
        while self._returned:
            raw = self._returned.popleft()
            size = raw.size
            self._idle[size] = self._idle.pop(size, [])
            self._idle[size].append(raw)
            self._idle_bytes += size
            self._used_bytes -= size

    def trim(self, keep: int | None = None) -> None:
        self._collect()
        keep = max(_IDLE_BYTES, self._used_bytes) if keep is None else keep
        if self._idle_bytes > keep:
            self._settle()
        while self._idle_bytes > keep:
            size = next(iter(self._idle))
            for raw in self._idle.pop(size):
                self._owned.remove(raw)
                raw.destroy()
                self._idle_bytes -= size

    def _create(self, size: int) -> Any:
        try:
            return self._device.create_buffer(size=size, usage=_USAGE)
        except wgpu.GPUError as error:  # the request is valid, so memory is the only cause
            if not self._idle_bytes:
                raise MemoryError(f"the adapter has no room for {size:,} more bytes") from error
        self.trim(keep=0)
        return self._create(size)
