"""A forked child that calls its parent's driver hangs, so it is stopped before it does."""

from __future__ import annotations

import ctypes
import os
import sys

# Whether this process is a fork of one that had loaded wgpu.
inherited = False


def _after_fork() -> None:
    global inherited
    inherited = "wgpu.backends.wgpu_native" in sys.modules
    libc = ctypes.CDLL(None)
    if inherited and hasattr(libc, "on_exit"):
        # Mesa's exit handlers join threads that the child does not have, and crash or hang. This
        # handler runs before them, once Python has finished, and exits with the same status.
        libc.on_exit(libc._exit, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def refuse_if_inherited() -> None:
    if inherited:
        raise RuntimeError(
            "this process was forked after its parent started wgpu, so it cannot use an adapter; "
            "use multiprocessing.get_context('spawn'), or device='host'"
        )
