"""Maps and reductions of Dask arrays, block by block."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np
import numpy.typing as npt
from dask.core import flatten

from gpufma.array import call, feeding
from gpufma.array.axes import Pairing, aligned
from gpufma.array.casting import astype
from gpufma.array.operands import Operands, from_host
from gpufma.array.reducing import Word
from gpufma.backends.reference.rounding import round_partial
from gpufma.core.binary import Bits
from gpufma.core.blocks import Shape
from gpufma.core.types import Format, IntegerType, Type, widens
from gpufma.ir.feeds import Traced
from gpufma.ir.jobs import Aggregate, Contraction, Reduction, Sum
from gpufma.ir.partials import Partial, merged
from gpufma.ir.program import identity
from gpufma.ir.tables import Table, TableKind
from gpufma.ir.trees import leaves, rebuild
from gpufma.placement.selection import DeviceSpec, get_device

_PANEL_BYTES = 1 << 27


def _as_declared(block: Bits, element: Type) -> Bits:
    """Dask does not check that a block has its array's dtype, and bits are read by that."""
    found = from_host(block)[1]
    if found is element:
        return block
    if not widens(found, element):
        raise TypeError(
            f"a block of this Dask array holds {found.dtype}, but the array is declared as "
            f"{element.dtype}; declare the dtype that its blocks have"
        )
    return astype(block, element.dtype, device="host")


def declared(value: object, element: Type) -> da.Array | Bits:
    """An operand in its own dtype again."""
    if isinstance(value, da.Array):
        return value.map_blocks(_as_declared, element, meta=empty_meta(value.ndim, value.dtype))
    if not isinstance(value, np.ndarray):
        raise TypeError("an Array cannot join a Dask array; download it with np.asarray")
    return value.view(element.dtype if value.dtype.isnative else element.dtype.newbyteorder())


def lazy_words(operands: Operands) -> list[da.Array]:
    """Of operands that are all arrays."""
    return [da.asarray(declared(x, t)) for x, t in zip(operands.values, operands.kinds)]  # type: ignore[arg-type]


def empty_meta(ndim: int, dtype: npt.DTypeLike) -> Bits:
    return np.empty((0,) * ndim, dtype)


class _Call(NamedTuple):
    """What a worker needs: the traced program travels, so the function need not."""

    traced: Traced
    arguments: list[object]  # with None for each one that comes in blocks
    spec: DeviceSpec

    def run(self, *parts: Bits) -> object:
        remaining = iter(parts)
        arguments = [next(remaining) if x is None else x for x in self.arguments]
        return call.run(self.traced, Operands(arguments), None, self.spec)


def _refuse_out(out: object) -> None:
    if out is not None:
        raise TypeError("a call on Dask arrays is lazy, so it takes no out=; use the result")


def _leaves_of(function: Callable[[Bits], object], block: Bits) -> tuple[object, ...]:
    return tuple(leaves(function(block)))


def apart(together: da.Array, types: object) -> object:
    """From blocks that are tuples of arrays, a tree of Dask arrays like `types`."""
    results = (
        together.map_blocks(operator.itemgetter(k), meta=empty_meta(together.ndim, element.dtype))
        for k, element in enumerate(leaves(types))
    )
    return rebuild(types, results)


def by_blocks(
    function: Callable[[Bits], object], x: da.Array, types: object, out: object
) -> object:
    """An elementwise `function` of each block, whose results are a tree like `types`."""
    _refuse_out(out)
    return apart(
        x.map_blocks(partial(_leaves_of, function), meta=empty_meta(x.ndim, object)), types
    )


def elementwise(traced: Traced, operands: Operands, out: object, spec: DeviceSpec) -> object:
    _refuse_out(out)
    feeding.feed(traced, operands.values)  # so that a bad scalar is refused now
    arrays, arguments = [], []
    for value, kind in zip(operands.values, operands.kinds):
        if isinstance(kind, Type):
            arrays.append(da.asarray(declared(value, kind)))
            value = None
        if isinstance(kind, TableKind):  # copied, as Dask copies the other NumPy operands
            value = Table(declared(value, kind.type).copy())
        arguments.append(value)
    axes = tuple(range(len(da.core.broadcast_shapes(*(x.shape for x in arrays)))))
    job = _Call(dataclasses.replace(traced, result=tuple(leaves(traced.result))), arguments, spec)
    labelled = [item for x in arrays for item in (x, axes[len(axes) - x.ndim :])]
    together = da.blockwise(
        job.run, axes, *labelled, meta=empty_meta(len(axes), object), token="gpufma"
    )
    return apart(together, traced.result)


@dataclasses.dataclass
class _Sums:
    """One block of exact sums."""

    partial: Partial
    shape: Shape


def _block_sums(job: Sum, kept: int, spec: DeviceSpec, *parts: Bits) -> _Sums:
    shape = parts[0].shape
    if not math.prod(shape):
        return _Sums(Partial.zero(math.prod(shape[:kept])), shape[:kept])
    views = [from_host(part)[0] for part in parts]

    found = call.partial_sums(None if spec is None else get_device(spec), job, views, kept)
    return _Sums(found, shape[:kept])


def _merge(blocks: object, **_: object) -> _Sums:
    sums = list(flatten([blocks]))
    return _Sums(merged([each.partial for each in sums]).carried(), sums[0].shape)


def _rounded(job: Sum, sums: _Sums, *addends: Bits) -> Bits:
    if not math.prod(sums.shape):
        return np.empty(sums.shape, job.result.dtype)
    blocks = [sums]
    for addend, fmt in zip(addends, job.addends):
        alone = Sum(identity(fmt), ((0,),), (), job.result, job.rounding)
        blocks.append(
            _block_sums(alone, len(sums.shape), "host", np.asarray(addend)[..., np.newaxis])
        )
    bits = round_partial(_merge(blocks).partial, job.result, job.rounding)
    return bits.view(job.result.dtype).reshape(sums.shape)[()]


def _whole_rows(job: Reduction, kept: int, spec: DeviceSpec, *parts: object) -> Bits:
    """The results of blocks that are not empty along their rows. Dask may wrap each in lists."""
    operands = [from_host(block)[0] for block in flatten(parts, (list, tuple))]
    result = np.empty(operands[0].shape[:kept], job.result.bits)
    if result.size:
        call.prepare(None if spec is None else get_device(spec), job, operands, [result])(
            operands, [result]
        )
    return result.view(job.result.dtype)[()]


def _sum(job: Sum, arrays: Sequence[da.Array], kept: int, spec: DeviceSpec) -> da.Array:
    axes = tuple(range(arrays[0].ndim))
    if all(math.prod(x.numblocks[kept:]) == 1 for x in arrays):
        labelled = [item for x in arrays for item in (x, axes[: x.ndim])]
        meta = empty_meta(kept, job.result.dtype)
        whole = partial(_whole_rows, job, kept, spec)
        return da.blockwise(
            whole, axes[:kept], *labelled, concatenate=False, meta=meta, token="gpufma-rows"
        )
    terms = dataclasses.replace(job, addends=())
    blocks = da.blockwise(
        partial(_block_sums, terms, kept, spec),
        axes,
        *(item for x in arrays[: job.varying] for item in (x, axes)),
        adjust_chunks=dict.fromkeys(axes[kept:], 1),
        meta=empty_meta(len(axes), object),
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
        meta=empty_meta(kept, object),
    )
    addends = (x.rechunk(sums.chunks) for x in arrays[job.varying :])
    meta = empty_meta(kept, job.result.dtype)
    return da.map_blocks(partial(_rounded, job), sums, *addends, meta=meta, dtype=meta.dtype)


def _block_aggregate(
    job: Aggregate, spec: DeviceSpec, block: Bits, axis: Shape, keepdims: bool
) -> Bits:
    rows, element = block.shape[: block.ndim - len(axis)], job.result
    ends: tuple[float, float] = (-np.inf, np.inf) if isinstance(element, Format) else (False, True)
    if isinstance(element, IntegerType):
        ends = element.least, element.greatest
    neutral = {"add": 0, "max": ends[0], "min": ends[1]}[job.how]  # an empty block must not decide
    result = (
        _whole_rows(job, len(rows), spec, block)
        if block.size
        else np.full(rows, neutral, element.dtype)
    )
    return result.reshape(rows + (1,) * len(axis) * keepdims)[()]


def _in_panels(x: da.Array, axis: int) -> da.Array:
    """Whole along `axis`, if its blocks stay small. A matrix product is far faster in one piece."""
    panel = math.prod(x.chunksize) // x.chunksize[axis] * x.shape[axis] * x.itemsize
    return x.rechunk({axis: -1}) if panel <= _PANEL_BYTES else x


def reduction(
    job: Sum | Aggregate,
    words: Sequence[Word],
    values: Sequence[object],
    found: Pairing,
    spec: DeviceSpec,
) -> object:
    kept = found.kept
    arrays = []
    for k, (value, word) in enumerate(zip(values, words)):
        x = da.asarray(declared(value, word.type))
        if isinstance(job, Contraction) and k < job.varying:
            x = _in_panels(x, word.places.index(kept))
        arrays.append(aligned(x, word.places, found.shape[: None if k < job.varying else kept]))
    if isinstance(job, Sum):
        result = _sum(job, arrays, kept, spec)
    else:
        first, rest = (partial(_block_aggregate, own, spec) for own in (job, job.of_results()))
        meta = empty_meta(kept, job.result.dtype)
        axes = tuple(range(kept, len(found.shape)))
        result = da.reduction(arrays[0], first, rest, axis=axes, dtype=meta.dtype, meta=meta)
    return result.reshape(found.result_shape)
