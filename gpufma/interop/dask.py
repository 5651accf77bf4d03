"""Takes over calls on Dask arrays, and keeps them lazy. Each worker opens its own device."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten

from gpufma.array import call, reducing
from gpufma.array.axes import Contraction, aligned
from gpufma.array.call import DeviceSpec, Operands
from gpufma.array.operands import from_host
from gpufma.array.operations import astype
from gpufma.array.reducing import Word
from gpufma.backends.reference.rounding import round_partial
from gpufma.core.types import Format, Shape, Type, promote
from gpufma.ir.jobs import Extreme, Partial, Sum, merged
from gpufma.ir.structure import leaves, rebuild
from gpufma.ir.tracing import Table, Traced


def _as_declared(block: Any, element: Type) -> Any:
    """Dask does not check that a block has its array's dtype, and bits are read by that."""
    found = from_host(block)[1]
    if found is element:
        return block
    formats = [t for t in (found, element) if isinstance(t, Format)]
    if len(formats) < 2 or promote(formats) is not element:
        raise TypeError(
            f"a block of this Dask array holds {found.dtype}, but the array is declared as "
            f"{element.dtype}; declare the dtype that its blocks have"
        )
    return astype(block, element.dtype, device="host")


def _floats(value: Any, element: Type) -> Any:
    """An operand in its own dtype again."""
    if isinstance(value, da.Array):
        return value.map_blocks(_as_declared, element, meta=_meta(value.ndim, value.dtype))
    if not isinstance(value, np.ndarray):
        raise TypeError("an Array cannot join a Dask array; download it with np.asarray")
    return value.view(element.dtype if value.dtype.isnative else element.dtype.newbyteorder())


def _meta(ndim: int, dtype: Any) -> Any:
    return np.empty((0,) * ndim, dtype)


class _Call(NamedTuple):
    """What a worker needs: the traced program travels, so the function need not."""

    traced: Traced
    arguments: list[Any]  # with None for each one that comes in blocks
    spec: DeviceSpec

    def run(self, *parts: Any) -> tuple[Any, ...]:
        remaining = iter(parts)
        arguments = [next(remaining) if x is None else x for x in self.arguments]
        return call.run(self.traced, Operands(arguments), None, self.spec)


def _refuse_out(out: Any) -> None:
    if out is not None:
        raise TypeError("a call on Dask arrays is lazy, so it takes no out=; use the result")


def _leaves_of(function: Callable[[Any], Any], block: Any) -> tuple[Any, ...]:
    return tuple(leaves(function(block)))


def _apart(together: Any, types: Any) -> Any:
    """From blocks that are tuples of arrays, a tree of Dask arrays like `types`."""
    results = (
        together.map_blocks(operator.itemgetter(k), meta=_meta(together.ndim, element.dtype))
        for k, element in enumerate(leaves(types))
    )
    return rebuild(types, results)


def by_blocks(function: Callable[[Any], Any], x: Any, types: Any, out: Any) -> Any:
    """An elementwise `function` of each block, whose results are a tree like `types`."""
    _refuse_out(out)
    return _apart(x.map_blocks(partial(_leaves_of, function), meta=_meta(x.ndim, object)), types)


def elementwise(traced: Traced, operands: Operands, out: Any, spec: DeviceSpec) -> Any:
    _refuse_out(out)
    call.feed(traced, operands.values)  # so that a bad scalar is refused now
    arrays, arguments = [], []
    for value, kind in zip(operands.values, operands.kinds):
        if isinstance(kind, Type):
            arrays.append(da.asarray(_floats(value, kind)))
            value = None
        if isinstance(kind, Table):  # copied, as Dask copies the other NumPy operands
            value = Table(_floats(value, kind.data).copy())
        arguments.append(value)
    axes = tuple(range(len(da.core.broadcast_shapes(*(x.shape for x in arrays)))))
    job = _Call(dataclasses.replace(traced, result=tuple(leaves(traced.result))), arguments, spec)
    labelled = [item for x in arrays for item in (x, axes[len(axes) - x.ndim :])]
    together = da.blockwise(job.run, axes, *labelled, meta=_meta(len(axes), object), token="gpufma")
    return _apart(together, traced.result)


@dataclasses.dataclass
class _Sums:
    """One block of exact sums."""

    partial: Partial
    shape: Shape


def _block_sums(job: Sum, kept: int, spec: DeviceSpec, *parts: Any) -> _Sums:
    shape = parts[0].shape
    if not math.prod(shape):
        return _Sums(Partial.zero(math.prod(shape[:kept])), shape[:kept])
    views = [from_host(part)[0] for part in parts]
    found = reducing.on_numpy(
        job, views, kept, spec, lambda device: device.partial_sums(job, views, kept)
    )
    return _Sums(found, shape[:kept])


def _merge(blocks: Any, **_: Any) -> _Sums:
    sums = list(flatten([blocks]))
    return _Sums(merged([each.partial for each in sums]).carried(), sums[0].shape)


def _rounded(job: Sum, sums: _Sums, *addends: Any) -> Any:
    if not math.prod(sums.shape):
        return np.empty(sums.shape, job.result.dtype)
    blocks = [sums]
    for addend, fmt in zip(addends, job.operands[job.varying :]):
        alone = job._replace(operands=(fmt,), terms=((0,),), addends=0)
        blocks.append(
            _block_sums(alone, len(sums.shape), "host", np.asarray(addend)[..., np.newaxis])
        )
    bits = round_partial(_merge(blocks).partial, job.result, job.rounding)
    return bits.view(job.result.dtype).reshape(sums.shape)[()]


def _sum(job: Sum, arrays: Sequence[Any], kept: int, spec: DeviceSpec) -> Any:
    axes = tuple(range(arrays[0].ndim))
    terms = job._replace(operands=job.operands[: job.varying], addends=0)
    blocks = da.blockwise(
        partial(_block_sums, terms, kept, spec),
        axes,
        *(item for x in arrays[: job.varying] for item in (x, axes)),
        adjust_chunks=dict.fromkeys(axes[kept:], 1),
        meta=_meta(len(axes), object),
        token="gpufma-sums",
    )
    sums = da.reduction(
        blocks,
        _merge,
        _merge,
        axis=axes[kept:],
        dtype=object,
        concatenate=False,
        split_every=16,
        meta=_meta(kept, object),
    )
    addends = (x.rechunk(sums.chunks) for x in arrays[job.varying :])
    meta = _meta(kept, job.result.dtype)
    return da.map_blocks(partial(_rounded, job), sums, *addends, meta=meta, dtype=meta.dtype)


def _block_extreme(job: Extreme, spec: DeviceSpec, block: Any, axis: Shape, keepdims: bool) -> Any:
    rows, element = block.shape[: block.ndim - len(axis)], job.result
    found = Contraction(block.shape, len(rows), [], rows + (1,) * len(axis) * keepdims)
    if not found.length:  # an empty block must not decide
        neutral = (
            (-np.inf if job.greatest else np.inf)
            if isinstance(element, Format)
            else not job.greatest
        )
        return np.full(found.result_shape, neutral, element.dtype)
    word = Word(*from_host(block), tuple(range(block.ndim)))
    return reducing.run(job._replace(operand=word.type), [word], found, spec, False)


def reduction(
    job: Sum | Extreme, words: Sequence[Word], found: Contraction, spec: DeviceSpec
) -> Any:
    kept = found.kept
    arrays = [
        aligned(
            da.asarray(_floats(word.value, word.type)),
            word.places,
            found.shape if k < job.varying else found.shape[:kept],
        )
        for k, word in enumerate(words)
    ]
    if isinstance(job, Sum):
        result = _sum(job, arrays, kept, spec)
    else:
        fold, meta = partial(_block_extreme, job, spec), _meta(kept, job.result.dtype)
        axes = tuple(range(kept, len(found.shape)))
        result = da.reduction(arrays[0], fold, fold, axis=axes, dtype=meta.dtype, meta=meta)
    return result.reshape(found.result_shape)
