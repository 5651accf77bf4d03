"""Spreads blocks of work over the processor's cores. NumPy releases the GIL inside each pass."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")

_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# Beyond a few threads, they mostly wait for the GIL.
THREADS = min(_cores or 1, 4)


# glibc hands freed memory back to the system, to fault it in again for the next temporary, until it
# has seen one block this large freed. That would triple the time; the block is never touched.
np.empty(30 << 20, np.uint8)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(max(THREADS - 1, 1), thread_name_prefix="gpufma")


def for_each(work: Callable[[Item], None], items: Iterator[Item]) -> None:
    """Call `work` on every item, on this thread and the pool's; none runs after the return."""
    lock = threading.Lock()
    stop = threading.Event()

    def drain() -> None:
        try:
            while not stop.is_set():
                with lock:
                    item = next(items, None)
                if item is None:
                    break
                work(item)
        finally:
            stop.set()

    # Once the main thread has ended, as in an atexit handler, a pool takes no more work.
    spare = THREADS - 1 if threading.main_thread().is_alive() else 0
    helpers = [_pool(os.getpid()).submit(drain) for _ in range(spare)]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
