"""Statistics of Dask arrays, and the reductions of a kernel's lazy results."""

from __future__ import annotations

import functools
import math
import operator
from functools import partial
from typing import Any

import dask.array as da
from dask.core import flatten

from gpufma.algorithms import statistics
from gpufma.algorithms.statistics.moments import Moments, Rows, Statistic
from gpufma.array import reducing, reductions
from gpufma.array.fused import Options
from gpufma.array.operands import Operands
from gpufma.core.binary import Bits
from gpufma.interop.dask.blockwise import apart, empty_meta, lazy_words
from gpufma.ir.trees import leaves, rebuild
from gpufma.placement.selection import DeviceSpec


def reduced_terms(terms: da.Array, options: Options, spec: DeviceSpec) -> object:
    how, axis, keepdims, dtype, mode = options
    if how != "add":
        return reducing.aggregate(how, terms, spec, how, axis, keepdims)
    own: dict[str, Any] = {"axis": axis, "keepdims": keepdims, "dtype": dtype, "device": spec}
    return reductions.sum(terms, rounding=mode.name.lower(), **own)  # type: ignore[call-overload]


def _rows(form: Rows, blocks: object) -> Rows:
    return form._replace(arrays=rebuild(form.arrays, flatten(blocks, (list, tuple))))


def _of_whole_rows(statistic: Statistic, form: Rows, *blocks: Bits) -> tuple[object, ...]:
    return tuple(leaves(statistics.of_rows(statistic, _rows(form, blocks))))


def _moments(statistic: Statistic, form: Rows, *blocks: Bits) -> Moments:
    return Moments.of(statistic, _rows(form, blocks))


def _added(moments: object, **_: object) -> Moments:
    return functools.reduce(operator.add, flatten([moments]))


def statistic(statistic: Statistic, rows: Rows) -> object:
    words, kept = lazy_words(Operands(rows.arrays)), rows.kept
    # The tasks get the blocks, and only the form of the rows.
    form = rows._replace(arrays=rebuild(rows.arrays, iter(range(len(words)))))
    axes = tuple(range(words[0].ndim))
    labelled, meta = [item for x in words for item in (x, axes)], empty_meta(kept, object)
    if all(math.prod(x.numblocks[kept:]) == 1 for x in words):
        whole = partial(_of_whole_rows, statistic, form)
        together = da.blockwise(whole, axes[:kept], *labelled, concatenate=False, meta=meta)
        return apart(together, statistic.types)
    blocks = da.blockwise(
        partial(_moments, statistic, form),
        axes,
        *labelled,
        adjust_chunks=dict.fromkeys(axes[kept:], 1),
        meta=empty_meta(len(axes), object),
    )
    total = da.reduction(
        blocks, _added, _added, axis=axes[kept:], dtype=object, concatenate=False, meta=meta
    )
    return apart(total.map_blocks(Moments.finished, meta=meta), statistic.types)
