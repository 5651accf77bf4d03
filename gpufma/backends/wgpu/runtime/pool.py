"""Reuses storage buffers: a new one costs an allocation and a pass that clears it."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable

import wgpu

from gpufma.backends.memory import Buffer, padded

_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
# Idle buffers may take this much, or as much as those in use.
_IDLE_BYTES = 256 << 20


class Pool:
    """Not thread-safe. An interrupt can at worst drop a buffer, which wgpu then frees.

    `create` takes a size and a usage, and may raise MemoryError. `settle` finishes all work and
    drops all references to buffers.
    """

    def __init__(
        self,
        largest: int,
        create: Callable[[int, int], wgpu.GPUBuffer],
        settle: Callable[[], None],
    ) -> None:
        self._largest = largest & ~255
        self._create = create
        self._settle = settle
        self._lent: dict[weakref.ref[Buffer], wgpu.GPUBuffer] = {}
        self._dropped: deque[weakref.ref[Buffer]] = deque()
        self._idle: dict[int, list[wgpu.GPUBuffer]] = {}  # by size, least recently returned first
        self._lent_bytes = 0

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
        buffer = Buffer(self._idle[size].pop() if self._idle.get(size) else self.create(size))
        # The callback may come on any thread, at any time. It runs no Python code, in which a
        # Ctrl-C would be swallowed.
        self._lent[weakref.ref(buffer, self._dropped.append)] = buffer.raw
        self._lent_bytes += size
        return buffer

    def create(self, size: int, usage: int = _USAGE) -> wgpu.GPUBuffer:
        """A new buffer, for which idle ones make room."""
        self.trim()
        try:
            return self._create(size, usage)
        except MemoryError:
            if not any(self._idle.values()):
                raise
        self.trim(keep=0)
        return self._create(size, usage)

    def share(self, buffer: Buffer) -> None:
        """Never take `buffer` back."""
        self._lent_bytes -= buffer.raw.size
        self._lent.pop(weakref.ref(buffer), None)
        buffer.shared = True

    def _collect(self) -> None:
        while self._dropped:
            raw = self._lent.pop(self._dropped.popleft())
            size = raw.size
            self._lent_bytes -= size
            self._idle[size] = self._idle.pop(size, [])
            self._idle[size].append(raw)

    def trim(self, keep: int | None = None) -> None:
        self._collect()
        keep = max(_IDLE_BYTES, self._lent_bytes) if keep is None else keep
        idle_bytes = sum(size * len(buffers) for size, buffers in self._idle.items())
        if idle_bytes > keep:
            self._settle()
        while idle_bytes > keep:
            for raw in self._idle.pop(next(iter(self._idle))):
                raw.destroy()
                idle_bytes -= raw.size
