"""Spreads tasks over the cores that this process may use. Machine code runs without the GIL."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Generic, TypeVar

Task = TypeVar("Task")

# Windows delivers Ctrl-C only between two waits for a lock.
_WAIT_SECONDS = 0.1

# Calls that run at once, as on Dask's threads, share the cores.
_teams: set[object] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_teams.clear)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gpufma")


class _Team(Generic[Task]):
    def __init__(self, work: Callable[[Task], object], tasks: Sequence[Task]) -> None:
        self._work, self._tasks = work, tasks
        self._changed = threading.Condition()
        self._taken = 0
        self._helping = 0
        self.error: BaseException | None = None

    def drain(self) -> None:
        while True:
            with self._changed:
                if self._taken >= len(self._tasks):
                    return
                task, self._taken = self._tasks[self._taken], self._taken + 1
            self._work(task)

    def help(self) -> None:
        with self._changed:
            self._helping += 1
        try:
            self.drain()
        except BaseException as error:
            self.error = error
            self.cancel()
        with self._changed:
            self._helping -= 1
            self._changed.notify()

    def cancel(self) -> None:
        with self._changed:
            self._taken = len(self._tasks)

    def wait(self) -> None:
        with self._changed:
            while self._helping or self._taken < len(self._tasks):
                self._changed.wait(_WAIT_SECONDS)
            # A helper that starts late must not keep the call's arrays alive.
            self._work, self._tasks = id, ()


def for_each(
    work: Callable[[Task], object], tasks: Sequence[Task], stop: Callable[[], None] | None = None
) -> None:
    """Call `work` on every task; none runs after the return.

    Ctrl-C is seen between two tasks. If one may take long, `stop` must make them all end. This
    thread then only waits, so that it can call that.
    """
    team, helpers = _Team(work, tasks), 0
    try:
        _teams.add(team)
        threads = min(-(-cores() // len(_teams)), len(tasks))
        # No thread starts once Python shuts down, or under a tight memory limit.
        with contextlib.suppress(RuntimeError):
            while helpers < threads - (stop is None):
                _pool(os.getpid()).submit(team.help)
                helpers += 1
        if stop is None or not helpers:
            team.drain()
        team.wait()
    except BaseException:
        team.cancel()
        if stop:
            stop()
        team.wait()
        raise
    finally:
        _teams.discard(team)
    if team.error:
        raise team.error
