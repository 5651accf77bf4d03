"""gpufma's kernels as JAX functions, for `jit`, `vmap`, `grad` and `jvp`. Needs gpufma[jax]."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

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
from gpufma.ir.tables import Table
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


def _is_float(x: jax.Array | NDArray) -> bool:
    return x.dtype.kind not in "biu"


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
    floats = {k: x for k, x in arrays.items() if _is_float(x)}
    weak = [k for k, x in floats.items() if getattr(x, "weak_type", False)]
    if strong := [format_of(x.dtype) for k, x in floats.items() if k not in weak]:
        arrays |= {k: arrays[k].astype(promote(strong).dtype) for k in weak}
    return arrays


class _Roles(NamedTuple):
    """How a kernel gets each array: as it is, whole, or as a Python int."""

    tables: Sequence[bool]
    counts: Sequence[bool]
    axes: Sequence[int]

    def passed(self, values: Sequence[NDArray]) -> Iterator[object]:
        """vmap has put axes before each operand's own."""
        for x, is_table, is_count, axes in zip(values, *self):
            if (is_table or is_count) and math.prod(x.shape[: x.ndim - axes]) != 1:
                raise ValueError(
                    "a table, or an integer argument such as a loop's count, cannot be mapped by "
                    "vmap"
                )
            own = x.reshape(x.shape[x.ndim - axes :]) if is_table else x
            yield Table(own) if is_table else x.item() if is_count else x


def _signature(
    kernel: Kernel, arrays: Sequence[jax.Array], tables: Sequence[bool], others: list[object]
) -> tuple[_Roles, object]:
    """With the types of the results. Single integers are Python's if the kernel needs that."""

    def attempt(counts: Sequence[bool]) -> tuple[_Roles, object]:
        roles = _Roles(tables, counts, [x.ndim for x in arrays])
        samples = roles.passed([np.zeros((1,) * x.ndim, x.dtype) for x in arrays])
        return roles, kernel._traced([*samples, *others], {})[0].result

    try:
        return attempt([False] * len(arrays))
    except TypeError:
        return attempt(list(map(_is_count, arrays)))


def _differentiable(
    kernel: Kernel, tables: Sequence[bool], others: list[object], device: DeviceSpec
) -> JaxFunction:
    """`kernel` takes arrays, then `others`."""

    @jax.custom_jvp
    def function(*given: ArrayLike) -> object:
        arrays = tuple(map(jnp.asarray, given))  # JAX may hand a scalar on as a Python number
        roles, types = _signature(kernel, arrays, tables, others)
        shape = broadcast([x.shape for x, is_table in zip(arrays, tables) if not is_table])
        if any(jax.dtypes.canonicalize_dtype(t.dtype) != t.dtype for t in leaves(types)):
            raise TypeError("JAX would round a 64-bit result; enable jax_enable_x64, or convert it")

        def compute(*values: NDArray, out: object) -> object:
            return kernel(*roles.passed(values), *others, out=out, device=device)

        same_rank = [
            x if is_table else x.reshape((1,) * (len(shape) - x.ndim) + x.shape)
            for x, is_table in zip(arrays, tables)
        ]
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
        slopes = [
            leaves(_differentiable(grad(kernel, k), tables, others, device)(*arrays))
            for k in varied
        ]
        steps = [linear.resize(jnp.asarray(tangents[k]), results[0].shape, device) for k in varied]
        changes = (
            linear.sum_of_products(
                [x for own, step in zip(slopes, steps) for x in (own[j], step)],
                result.dtype,
                device,
            )
            if varied and _is_float(result)
            else np.zeros(result.shape, result.dtype if _is_float(result) else jax.dtypes.float0)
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
        tables = [k in inner._table_places for k in arrays]
        return _differentiable(reordered, tables, list(scalars.values()), device)(*arrays.values())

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
