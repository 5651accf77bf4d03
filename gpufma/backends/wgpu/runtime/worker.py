"""A thread for the calls into wgpu that Ctrl-C must not cut short.

Python raises KeyboardInterrupt on the main thread alone, between any two of its steps. Inside
wgpu-py that loses a submission, or is swallowed by a callback or a finaliser. So those calls run
here, always to their end, while the caller waits in a way that can be interrupted.
"""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

Result = TypeVar("Result")

# Windows delivers Ctrl-C only between two waits for a lock.
_WAIT_SECONDS = 0.1


class _Job(Generic[Result]):
    result: Result

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function = function
        self.error: BaseException | None = None
        self.running = threading.Lock()
        self.running.acquire()

    def run(self) -> None:
        try:
            self.result = self._function()
        except BaseException as error:
            self.error = error
        self.running.release()


class Worker:
    """Serves one caller at a time, in order."""

    def __init__(self) -> None:
        # True after an interrupt, until `catch_up`: a job may still be running.
        self.behind = False
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        threading.Thread(target=self._serve, name="gpufma-adapter", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._jobs.get()()

    def run(self, function: Callable[[], Result], patience: float = math.inf) -> Result:
        """The result of `function`, or TimeoutError after `patience` seconds."""
        if sys.is_finalizing():  # Python has stopped the thread
            return function()
        job = _Job(function)
        self.behind = True
        self._jobs.put(job.run)
        # Counting waits leaves out any time for which the process was suspended.
        waits = 0
        while not job.running.acquire(timeout=_WAIT_SECONDS):
            waits += 1
            if waits * _WAIT_SECONDS >= patience:
                raise TimeoutError(f"the driver did not answer within {patience:g} s")
        self.behind = False
        if job.error is not None:
            raise job.error
        return job.result
