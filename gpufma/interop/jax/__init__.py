"""gpufma's kernels as JAX functions, for `jit`, `vmap`, `grad` and `jvp`. Needs gpufma[jax]."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from gpufma.algorithms.double_word import DoubleWord
from gpufma.array import labels, operations
from gpufma.array.gradient import grad
from gpufma.array.hints import NDArray, RoundingName
from gpufma.array.kernel import Kernel, joined
from gpufma.array.operands import to_numpy
from gpufma.core.blocks import broadcast
from gpufma.core.types import format_of, promote
from gpufma.interop.jax import linear
from gpufma.interop.jax.host import on_host
from gpufma.ir.trees import leaves, rebuild
from gpufma.ir.values import is_weak
from gpufma.placement.selection import DeviceSpec

__all__ = ["fma", "wrap"]

# An argument's position or name.
Place: TypeAlias = int | str
# Its results are trees of JAX arrays, of whatever form its kernel returns.
JaxFunction: TypeAlias = Callable[..., Any]

jax.tree_util.register_pytree_node(
    DoubleWord,
    lambda x: ((x.hi, x.lo), None),
    lambda _, words: DoubleWord._from_words(*words),
)


def _is_count(x: jax.Array | NDArray) -> bool:
    return np.issubdtype(x.dtype, np.integer) and not x.ndim


def _arrays(given: dict[Place, object]) -> dict[Place, jax.Array | NDArray]:
    """The arguments that are no Python scalars. JAX's weak ones take the others' format."""
    labels.require_broadcast_alike(map(labels.axes_of, given.values()))
    arrays = {
        k: x if isinstance(x, jax.Array) else to_numpy(x)
        for k, x in given.items()
        if not is_weak(x)
    }
    arrays = arrays or {k: jnp.asarray(x) for k, x in given.items()}
    if any(
        jax.dtypes.canonicalize_dtype(x.dtype).itemsize < x.dtype.itemsize and not _is_count(x)
        for x in arrays.values()
    ):
        raise TypeError(
            "JAX would round a 64-bit operand; enable jax_enable_x64, or convert it first"
        )
    floats = {k: x for k, x in arrays.items() if x.dtype != bool and not _is_count(x)}
    weak = [k for k, x in floats.items() if getattr(x, "weak_type", False)]
    if strong := [format_of(x.dtype) for k, x in floats.items() if k not in weak]:
        arrays |= {k: arrays[k].astype(promote(strong).dtype) for k in weak}
    return arrays


def _differentiable(kernel: Kernel, others: list[object], device: DeviceSpec) -> JaxFunction:
    """`kernel` takes arrays, then `others`."""

    @jax.custom_jvp
    def function(*given: ArrayLike) -> object:
        arrays = tuple(map(jnp.asarray, given))  # JAX may hand a scalar on as a Python number
        counts = list(map(_is_count, arrays))
        shape = broadcast([x.shape for x in arrays])
        samples = [0 if count else np.empty(0, x.dtype) for x, count in zip(arrays, counts)]
        types = kernel._traced([*samples, *others], {})[0].result

        def compute(*values: NDArray, out: object) -> object:
            if any(count and x.size > 1 for x, count in zip(values, counts)):
                raise ValueError(
                    "an integer argument, such as a loop's count, cannot be mapped by vmap"
                )
            return kernel(
                *(x.item() if count else x for x, count in zip(values, counts)),
                *others,
                out=out,
                device=device,
            )

        same_rank = [x.reshape((1,) * (len(shape) - x.ndim) + x.shape) for x in arrays]
        return on_host(
            compute,
            rebuild(types, (jax.ShapeDtypeStruct(shape, t.dtype) for t in leaves(types))),
            same_rank,
        )

    def jvp(
        arrays: Sequence[ArrayLike], tangents: Sequence[linear.Marked]
    ) -> tuple[object, object]:
        tree = function(*arrays)
        results = leaves(tree)
        varied = [
            k
            for k, t in enumerate(tangents)
            if type(t) is not SymbolicZero and jax.typeof(t).dtype != jax.dtypes.float0
        ]
        slopes = [leaves(_differentiable(grad(kernel, k), others, device)(*arrays)) for k in varied]
        steps = [linear.resize(jnp.asarray(tangents[k]), results[0].shape, device) for k in varied]
        changes = (
            linear.sum_of_products(
                [x for own, step in zip(slopes, steps) for x in (own[j], step)],
                result.dtype,
                device,
            )
            if varied and result.dtype != bool
            else np.zeros(result.shape, jax.dtypes.float0 if result.dtype == bool else result.dtype)
            for j, result in enumerate(results)
        )
        return tree, rebuild(tree, changes)

    function.defjvp(jvp, symbolic_zeros=True)
    return function


def _reordered(
    kernel: Kernel, places: Sequence[Place], fixed: dict[Place, object], *values: object
) -> object:
    args, named = joined(dict(zip(places, values)) | fixed)
    return kernel.function(*args, **named)


def wrap(kernel: Callable[..., object], *, device: DeviceSpec = None) -> JaxFunction:
    """A kernel, or one of gpufma's elementwise functions, as a function of JAX arrays."""
    inner = kernel if isinstance(kernel, Kernel) else Kernel(kernel)

    @functools.wraps(kernel, updated=())
    def wrapped(*args: object, **named: object) -> object:
        given, fixed = inner._split(args, named)
        fixed |= {key: given.pop(key) for key in named if isinstance(given.get(key), str)}
        arrays = _arrays(given)
        scalars = {k: x for k, x in given.items() if k not in arrays}
        reordered = Kernel(functools.partial(_reordered, inner, (*arrays, *scalars), fixed))
        return _differentiable(reordered, list(scalars.values()), device)(*arrays.values())

    return wrapped


def fma(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike,
    /,
    *,
    rounding: RoundingName = "nearest_even",
    device: DeviceSpec = None,
) -> jax.Array:
    """`gpufma.fma` on JAX arrays."""
    return wrap(operations.fma, device=device)(a, b, c, rounding=rounding)
