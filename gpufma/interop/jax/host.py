"""Calls gpufma from JAX. Data goes through the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback


def on_host(function: Callable[..., object], results: object, operands: Sequence[jax.Array]) -> Any:
    """`function` of NumPy arrays, which gives a tree like `results`, or fills one given as `out`.

    Under vmap, each operand gets a leading axis, which may broadcast.
    """

    def copying(*given: jax.Array) -> object:
        return function(*map(np.asarray, given), out=None)

    def in_place(context: object, out: object, *given: jax.Array) -> None:
        function(*map(np.asarray, given), out=jax.tree.map(np.asarray, out))

    if not any(isinstance(x, jax.core.Tracer) for x in operands):
        return jax.tree.map(jnp.asarray, copying(*operands))
    # Only on the processor can NumPy reach JAX's own buffers.
    return jax.lax.platform_dependent(
        *operands,
        cpu=buffer_callback(in_place, results, vmap_method="expand_dims"),
        default=lambda *x: jax.pure_callback(copying, results, *x, vmap_method="expand_dims"),
    )
