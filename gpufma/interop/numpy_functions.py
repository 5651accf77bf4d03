"""NumPy's functions on gpufma's values. They reach ours, and none downloads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gpufma.algorithms import statistics
from gpufma.array import (
    arranging,
    casting,
    creation,
    gather,
    grouping,
    operations,
    positions,
    reductions,
)
from gpufma.array.operands import Shaped


class _Twin(NamedTuple):
    function: Callable[..., object]
    operands: str  # NumPy's names of those that ours takes by position
    options: str = ""  # and of the others that NumPy takes by position


def _reshape(x: Shaped, shape: object) -> object:
    return x.reshape(shape)


_TWINS: dict[object, _Twin] = {
    np.sum: _Twin(reductions.sum, "a", "axis dtype out keepdims initial where"),
    np.max: _Twin(reductions.max, "a", "axis out keepdims initial where"),
    np.min: _Twin(reductions.min, "a", "axis out keepdims initial where"),
    np.any: _Twin(reductions.any, "a", "axis out keepdims"),
    np.all: _Twin(reductions.all, "a", "axis out keepdims"),
    np.count_nonzero: _Twin(reductions.count_nonzero, "a", "axis"),
    np.dot: _Twin(reductions.dot, "a b", "out"),
    np.argmax: _Twin(positions.argmax, "a", "axis out"),
    np.argmin: _Twin(positions.argmin, "a", "axis out"),
    np.cumsum: _Twin(grouping.cumsum, "a", "axis dtype out"),
    np.bincount: _Twin(grouping.bincount, "x", "weights minlength"),
    np.mean: _Twin(statistics.mean, "a", "axis dtype out keepdims"),
    np.var: _Twin(statistics.var, "a", "axis dtype out ddof keepdims"),
    np.std: _Twin(statistics.std, "a", "axis dtype out ddof keepdims"),
    np.linalg.norm: _Twin(statistics.norm, "x", "ord axis keepdims"),
    np.where: _Twin(operations.where, "condition x y"),
    np.clip: _Twin(operations.clip, "a", "min max out"),
    np.take: _Twin(gather.take, "a indices", "axis out mode"),
    np.stack: _Twin(arranging.stack, "arrays", "axis out"),
    np.concatenate: _Twin(arranging.concatenate, "arrays", "axis out"),
    np.broadcast_to: _Twin(arranging.broadcast_to, "array shape", "subok"),
    np.transpose: _Twin(arranging.permute_dims, "a", "axes"),
    np.zeros_like: _Twin(creation.zeros_like, "a", "dtype order subok shape"),
    np.ones_like: _Twin(creation.ones_like, "a", "dtype order subok shape"),
    np.full_like: _Twin(creation.full_like, "a fill_value", "dtype order subok shape"),
    np.reshape: _Twin(_reshape, "a shape", "order"),
    np.astype: _Twin(casting.astype, "x dtype"),
    **{getattr(np, name): _Twin(attrgetter(name), "a") for name in ("shape", "ndim", "size")},
}
_TWINS |= {np.amax: _TWINS[np.max], np.amin: _TWINS[np.min]}
_SYNONYMS = {"a_min": "min", "a_max": "max", "correction": "ddof"}


def dispatch(
    function: Callable[..., object], args: Sequence[object], options: Mapping[str, object]
) -> object:
    """An option that ours lacks is a TypeError of that call."""
    twin = _TWINS.get(function)
    operands = twin.operands.split() if twin else []
    names = [*operands, *twin.options.split()] if twin else []
    given = dict(zip(names, args)) | {_SYNONYMS.get(key, key): x for key, x in options.items()}
    if twin is None or len(args) > len(names) or not given.keys() >= set(operands):
        raise TypeError(
            f"{function.__module__.replace('numpy', 'np', 1)}.{function.__name__} does not take "
            "gpufma's values; use gpufma's own function if there is one, or download with "
            "np.asarray(x) outside any kernel"
        )
    if "out" in given and given["out"] is None:
        del given["out"]
    leading = [given.pop(name) for name in operands]
    return twin.function(*leading, **given)
