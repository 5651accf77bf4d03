"""The linear steps of a derivative, as JAX primitives that gpufma computes: XLA's own products and
sums would flush subnormals, and reverse mode cannot see through a callback.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.typing import DTypeLike

from gpufma.array import operations, reductions
from gpufma.array.casting import astype
from gpufma.array.hints import NDArray
from gpufma.array.kernel import BuiltIn
from gpufma.core.blocks import Shape
from gpufma.interop.jax.host import on_host
from gpufma.ir.values import Value
from gpufma.placement.selection import DeviceSpec

# JAX hands its rules arrays, or markers in their place, such as `ad.Zero`.
Marked: TypeAlias = Any


def _primitive(
    name: str, compute: Callable[..., object], result: Callable[..., tuple[Shape, DTypeLike]]
) -> Primitive:
    def run(*operands: jax.Array, **parameters: object) -> jax.Array:
        wanted = result(*operands, **parameters)
        return on_host(partial(compute, **parameters), jax.ShapeDtypeStruct(*wanted), operands)

    primitive = Primitive(f"gpufma_{name}")
    primitive.def_impl(run)
    primitive.def_abstract_eval(
        lambda *x, **parameters: jax.core.ShapedArray(*result(*x, **parameters))
    )
    mlir.register_lowering(primitive, mlir.lower_fun(run, multiple_results=False))
    return primitive


def _products(dtype: np.dtype[np.generic], *factors: Value) -> object:
    total = factors[0] * factors[1]
    for a, b in zip(factors[2::2], factors[3::2]):
        total = operations.fma(a, b, total)
    return astype(total, dtype)


_products_kernel = BuiltIn(_products, static=("dtype",))
_sum_of_products = _primitive(
    "sum_of_products",
    lambda *factors, dtype, **options: _products_kernel(dtype, *factors, **options),
    lambda *factors, dtype, device: (factors[0].shape, dtype),
)


def sum_of_products(
    factors: Sequence[jax.Array], dtype: DTypeLike, device: DeviceSpec
) -> jax.Array:
    """`f0*f1 + f2*f3 + ...`, of one shape. It is linear in one factor of each pair."""
    return _sum_of_products.bind(*factors, dtype=np.dtype(dtype), device=device)


def _products_jvp(
    factors: Sequence[jax.Array], tangents: Sequence[Marked], dtype: DTypeLike, device: DeviceSpec
) -> tuple[jax.Array, jax.Array]:
    varied = [
        x for k, t in enumerate(tangents) if type(t) is not ad.Zero for x in (factors[k ^ 1], t)
    ]
    return sum_of_products(factors, dtype, device), sum_of_products(varied, dtype, device)


def _products_transpose(
    cotangent: Marked, *factors: Marked, dtype: DTypeLike, device: DeviceSpec
) -> list[jax.Array | None]:
    return [
        sum_of_products([factors[k ^ 1], cotangent], factor.aval.dtype, device)
        if ad.is_undefined_primal(factor) and type(cotangent) is not ad.Zero
        else None
        for k, factor in enumerate(factors)
    ]


def _products_batched(
    factors: Sequence[jax.Array], axes: Sequence[int | None], dtype: DTypeLike, device: DeviceSpec
) -> tuple[jax.Array, int]:
    size = next(x.shape[axis] for x, axis in zip(factors, axes) if axis is not None)
    aligned = [batching.bdim_at_front(*pair, size) for pair in zip(factors, axes)]
    return sum_of_products(aligned, dtype, device), 0


ad.primitive_jvps[_sum_of_products] = _products_jvp
ad.primitive_transposes[_sum_of_products] = _products_transpose
batching.primitive_batchers[_sum_of_products] = _products_batched


def _resized(x: NDArray, out: NDArray | None, shape: Shape, device: DeviceSpec) -> NDArray:
    axes = tuple(axis for axis, length in enumerate(shape) if length == 1 != x.shape[axis])
    out = np.empty(shape, x.dtype) if out is None else out
    out[...] = reductions.sum(x, axis=axes, keepdims=True, device=device) if axes else x
    return out


_resize = _primitive("resize", _resized, lambda x, shape, device: (shape, x.dtype))


def resize(x: jax.Array, shape: Shape, device: DeviceSpec) -> jax.Array:
    """Broadcast to `shape`, or its transpose: the exact sum down to `shape`."""
    x = x.reshape((1,) * (len(shape) - x.ndim) + x.shape)
    return x if x.shape == shape else _resize.bind(x, shape=shape, device=device)


def _resize_batched(
    operands: Sequence[jax.Array], axes: Sequence[int], shape: Shape, device: DeviceSpec
) -> tuple[jax.Array, int]:
    x = jax.numpy.moveaxis(operands[0], axes[0], 0)
    return resize(x, (len(x), *shape), device), 0


ad.deflinear2(
    _resize, lambda cotangent, x, shape, device: [resize(cotangent, x.aval.shape, device)]
)
batching.primitive_batchers[_resize] = _resize_batched
