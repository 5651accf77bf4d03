"""Calls gpufma from JAX. Data goes through the host."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# XLA's threads flush subnormals, and so would any thread that they start. The host is right there
# too, but far slower, so the work goes to a thread that starts now, from the importer's.
_worker, _process = ThreadPoolExecutor(1, thread_name_prefix="gpufma-jax"), os.getpid()
_worker.submit(int).result()


def on_host(function: Callable[..., object], results: object, operands: Sequence[jax.Array]) -> Any:
    """`function` of NumPy arrays, which gives a tree like `results`.

    Under vmap, each operand gets a leading axis, which may broadcast.
    """
    if not any(isinstance(x, jax.core.Tracer) for x in operands):
        return jax.tree.map(jnp.asarray, function(*map(np.asarray, operands)))

    def callback(*given: jax.Array) -> object:
        arrays = list(map(np.asarray, given))
        if os.getpid() != _process:  # a forked child has no such thread
            return function(*arrays)
        return _worker.submit(function, *arrays).result()

    return jax.pure_callback(callback, results, *operands, vmap_method="expand_dims")
