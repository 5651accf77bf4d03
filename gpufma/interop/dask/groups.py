"""`cumsum` and `bincount` of Dask arrays. A block hands on a few float64 with its exact sums."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import delayed

from gpufma.array import grouping, operations
from gpufma.array.casting import astype
from gpufma.array.operands import Operands
from gpufma.core.binary import Bits
from gpufma.core.types import FLOAT64
from gpufma.interop.dask.blockwise import declared, empty_meta, lazy_words
from gpufma.ir.jobs import Binned, Scan, Sum
from gpufma.placement.selection import DeviceSpec

# So many float64 hold any sum within their range.
_MOST_WORDS = 42
_FAN_IN = 16


class _Terms(NamedTuple):
    """Terms, each with the key of its sum."""

    values: Bits
    keys: Bits


def _shortened(spec: DeviceSpec, *parts: _Terms) -> _Terms:
    """Terms with the same exact sums and the same signs, which decide the sign of a zero.

    Each pass takes the leading word off each sum. Bits are tested as integers, since this thread
    may flush subnormals.
    """
    values = np.concatenate([astype(part.values, np.float64, device=spec) for part in parts])
    keys = np.concatenate([part.keys.astype(np.int64) for part in parts])
    negative = operations.signbit(values, device=spec)
    found = [
        _Terms(np.full(len(own), zero), own)
        for zero, chosen in ((0.0, ~negative), (-0.0, negative))
        for own in [np.flatnonzero(grouping.bincount(keys[chosen], device=spec))]
    ]
    rest = _Terms(values, keys)
    for _ in range(_MOST_WORDS):
        words = grouping.bincount(rest.keys, rest.values, rounding="toward_zero", device=spec)
        left = np.flatnonzero(words.view(np.uint64) & FLOAT64.magnitude)
        if not len(left):
            return _Terms(*map(np.concatenate, zip(*found)))
        found.append(_Terms(words[left], left))
        # Nothing is left of a sum that is zero or not finite.
        goes_on = operations.isfinite(words, device=spec) & (words.view(np.uint64) << 1 != 0)
        kept, taken = goes_on[rest.keys], np.flatnonzero(goes_on)
        rest = _Terms(
            np.concatenate([rest.values[kept], operations.negative(words[taken], device=spec)]),
            np.concatenate([rest.keys[kept], taken]),
        )
    return _Terms(values, keys)


def _options(total: Sum, spec: DeviceSpec) -> dict[str, object]:
    return {"dtype": total.result.dtype, "rounding": total.rounding.name.lower(), "device": spec}


def _of_rows(spec: DeviceSpec, block: Bits, *before: _Terms) -> _Terms:
    rows = np.arange(block.size) // max(block.shape[-1], 1)
    return _shortened(spec, _Terms(block.reshape(-1), rows), *before)


def _continued(total: Sum, spec: DeviceSpec, block: Bits, *before: _Terms) -> Bits:
    """The terms from before stand at the start of each row. Rows with fewer repeat their first, a
    zero.
    """
    rows, lead = block.reshape(math.prod(block.shape[:-1]), block.shape[-1]), 0
    for values, keys in before:
        if len(keys):
            order, counts = np.argsort(keys, kind="stable"), np.bincount(keys)
            starts, columns = (np.cumsum(counts) - counts)[:, None], np.arange(lead := counts.max())
            earlier = values[order][starts + columns * (columns < counts[:, None])]
            rows = np.concatenate([earlier, astype(rows, np.float64, device=spec)], axis=1)
    return grouping.cumsum(rows, 1, **_options(total, spec))[:, lead:].reshape(block.shape)  # type: ignore[call-overload]


def scan(job: Scan, x: da.Array, axis: int, spec: DeviceSpec) -> da.Array:
    rows, total = da.moveaxis(declared(x, job.total.operands[0]), axis, -1), job.total
    if not isinstance(total, Sum):
        return da.moveaxis(da.cumsum(rows, -1, job.result.dtype), -1, axis)
    results, meta = [], partial(empty_meta, rows.ndim)
    before: list[da.Array] = []
    for k in range(rows.numblocks[-1]):
        block, axes = rows.blocks[..., k], tuple(range(rows.ndim))
        labelled = [item for own in (block, *before) for item in (own, axes)]
        each = partial(da.blockwise, align_arrays=False, adjust_chunks={axes[-1]: block.chunks[-1]})
        results.append(
            each(partial(_continued, total, spec), axes, *labelled, meta=meta(total.result.dtype))
        )
        before = [each(partial(_of_rows, spec), axes, *labelled, meta=meta(object))]
    return da.moveaxis(da.concatenate(results, -1), -1, axis)


def _counted(minlength: int, *counts: Bits) -> Bits:
    total = np.zeros(max(minlength, *map(len, counts)), np.int64)
    for own in counts:
        total[: len(own)] += own
    return total


def _binned(total: Sum, minlength: int, spec: DeviceSpec, terms: _Terms) -> Bits:
    return grouping.bincount(terms.keys, terms.values, minlength, **_options(total, spec))  # type: ignore[call-overload]


def _of_block(spec: DeviceSpec, weights: Bits, keys: Bits) -> _Terms:
    return _shortened(spec, _Terms(weights, keys))


def bins(job: Binned, given: Sequence[object], minlength: int, spec: DeviceSpec) -> da.Array:
    """The result's length is unknown until it is computed."""
    arrays = lazy_words(Operands(given))
    _, arrays = da.core.unify_chunks(*(item for x in arrays for item in (x, "i")))
    first = partial(_of_block, spec) if job.total else partial(grouping.bincount, device=spec)
    merge = partial(_shortened, spec) if job.total else partial(_counted, minlength)
    parts = [delayed(first)(*blocks) for blocks in zip(*(x.to_delayed() for x in arrays))]
    while len(parts) > _FAN_IN:
        parts = [delayed(merge)(*parts[k : k + _FAN_IN]) for k in range(0, len(parts), _FAN_IN)]
    result = delayed(merge)(*parts)
    if job.total:
        result = delayed(partial(_binned, job.total, minlength, spec))(result)
    return da.from_delayed(result, (math.nan,), meta=empty_meta(1, job.result.dtype))
