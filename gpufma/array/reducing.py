"""Runs a reduction on a call's operands: terms, formats, device and result."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpufma.array import call, labels, operations
from gpufma.array.array import Array, allocate
from gpufma.array.axes import Contraction, aligned
from gpufma.array.call import DeviceSpec, Operands
from gpufma.array.operands import is_lazy
from gpufma.backends.memory import arranged
from gpufma.backends.reference import costs, summing
from gpufma.core import blocks
from gpufma.core.scalars import Use, scalar_bits
from gpufma.core.types import (
    Format,
    Rounding,
    Shape,
    Type,
    as_bits,
    find_type,
    format_of,
    parse_rounding,
    promote,
    require_format,
)
from gpufma.ir.jobs import Extreme, Sum
from gpufma.ir.structure import Pair, PairType, leaves, pair_type
from gpufma.ir.tracing import current, no_reductions
from gpufma.placement import routing
from gpufma.placement.device import Device
from gpufma.placement.selection import get_device

_SHORT = 1 << 15  # terms; they must fit one tile of the host


class Word(NamedTuple):
    """One array of a reduction: bits, an Array or a Dask array."""

    value: Any
    type: Type
    places: Shape


class Argument:
    """An operand as given: one word, or the two of a double word."""

    def __init__(self, name: str, value: Any) -> None:
        if current.trace is not None:
            raise no_reductions(name)
        self.pair = type(value) if isinstance(value, Pair) else None
        self.operands = Operands(leaves(value) if self.pair else [value])
        self.shape = call.broadcast(self.operands.shapes)
        if self.operands.lazy and math.isnan(math.prod(self.shape)):
            raise ValueError(
                f"{name} needs a Dask array's shape; call x.compute_chunk_sizes() first"
            )
        self.types = [kind for kind in self.operands.kinds if isinstance(kind, Type)]

    def words(self, places: Shape, weak: Format, uses: Sequence[Use]) -> list[Word]:
        """A Python scalar becomes one word in `weak` for each of `uses`."""
        if self.types:
            return [
                Word(value, element, places)
                for value, element in zip(self.operands.values, self.types)
            ]
        (number,) = self.operands.values
        return [Word(np.array(scalar_bits(number, weak, use), weak.bits), weak, ()) for use in uses]


def view_of(word: Word, shape: Shape, device: Any) -> Any:
    data = call.data_for(word.value, device) if isinstance(word.value, Array) else word.value
    return arranged(data, partial(aligned, places=word.places, shape=shape))


def on_numpy(
    job: Sum | Extreme,
    views: Sequence[Any],
    kept: int,
    spec: DeviceSpec,
    work: Callable[[Device], Any],
) -> Any:
    """`work` on the device that is named, or else on the default one."""
    if spec is not None:
        return work(get_device(spec))
    shape = views[0].shape
    kind = (
        job,
        math.prod(shape[kept:]).bit_length(),
        tuple(stride == 0 for stride in views[0].strides),
    )
    return routing.run(kind, costs.reduction_passes(job, math.prod(shape)), len(views), work)


def run(
    job: Sum | Extreme, words: Sequence[Word], found: Contraction, spec: DeviceSpec, resident: bool
) -> Any:
    """The reduced axes are not empty."""
    if any(map(is_lazy, (word.value for word in words))):
        return call.lazily().reduction(job, words, found, spec)
    rows = found.shape[: found.kept]
    device = call.home_of([word.value for word in words if isinstance(word.value, Array)], [], spec)
    views = [
        view_of(word, found.shape if k < job.varying else rows, device)
        for k, word in enumerate(words)
    ]
    if resident and device:
        result = allocate(rows, job.result, device)
        if result.size:
            device.reduce(job, views, result._data)
        return result.reshape(found.result_shape)
    output = np.empty(rows, job.result.bits)
    if output.size:
        on_numpy(job, views, found.kept, device, lambda place: place.reduce(job, views, output))
    return output.reshape(found.result_shape).view(job.result.dtype)[()]


def of_short_vectors(factors: Sequence[Any], rounding: str) -> Any:
    """The commonest small sum or dot product, without the general path's costs; None for others."""
    first = factors[0]
    if type(first) is not np.ndarray or first.ndim != 1 or not 0 < len(first) <= _SHORT:
        return None
    last, fmt = factors[-1], find_type(first.dtype)
    alike = type(last) is np.ndarray and (last.shape, last.dtype) == (first.shape, first.dtype)
    if not alike or not isinstance(fmt, Format) or current.trace is not None:
        return None
    count = len(factors)
    job = Sum((fmt,) * count, (tuple(range(count)),), 0, fmt, parse_rounding(rounding))
    if not routing.stays_on_host(costs.reduction_passes(job, len(first))):
        return None
    vectors = [blocks.packed(as_bits(x, fmt)) for x in factors]
    return summing.sum_of_vectors(job, vectors).view(fmt.dtype)[0]


def _addend_places(add: Argument, found: Contraction) -> list[int | None]:
    """For each of its axes; one of length 1 needs no place."""
    if not call.broadcasts_to(add.shape, found.result_shape):
        raise ValueError(
            f"add has shape {add.shape}, which does not broadcast to shape {found.result_shape}"
        )
    # keepdims does not reorder the longer axes.
    long_axes = iter(axis for axis, length in enumerate(found.shape[: found.kept]) if length != 1)
    places = [next(long_axes) if length != 1 else None for length in found.result_shape]
    own = zip(places[len(places) - len(add.shape) :], add.shape)
    return [place if length != 1 else None for place, length in own]


def _addend_words(
    add: Argument, found: Contraction, weak: Format, uses: Sequence[Use]
) -> list[Word]:
    own = [(k, n) for k, n in zip(_addend_places(add, found), add.shape) if k is not None]
    words = add.words(tuple(place for place, _ in own), weak, uses)
    return [word._replace(value=word.value.reshape(tuple(n for _, n in own))) for word in words]


def _summed(
    factors: Sequence[Sequence[Word]],
    addends: list[Word],
    found: Contraction,
    fmt: Format,
    mode: Rounding,
    spec: DeviceSpec,
) -> Any:
    words = [word for factor in factors for word in factor]
    arrays = [word.value for word in (*words, *addends) if isinstance(word.value, Array)]
    if not found.length:  # the addends alone, or +0
        spec = call.home_of(arrays, [], spec)
        words, addends = addends or [Word(np.zeros((), fmt.bits), fmt, ())], []
        factors, found = [words], found._replace(shape=(*found.shape[: found.kept], 1))
    positions = iter(range(len(words)))
    terms = itertools.product(*[[next(positions) for _ in factor] for factor in factors])
    formats = tuple(require_format(word.type) for word in (*words, *addends))
    return run(
        Sum(formats, tuple(terms), len(addends), fmt, mode),
        [*words, *addends],
        found,
        spec,
        bool(arrays),
    )


def exact_sum(
    factors: Sequence[Argument],
    add: Argument | None,
    found: Contraction,
    dtype: Any,
    mode: Rounding,
    spec: DeviceSpec,
) -> Any:
    """The sum of the factors' products, and `add`."""
    given = [*factors, *([add] if add else [])]
    places = [*found.places, *([_addend_places(add, found)] if add else [])]
    labels.require_alike((axes, own) for x, own in zip(given, places) for axes in x.operands.labels)
    common = promote(require_format(element) for argument in given for element in argument.types)
    pair = pair_type(dtype, common)
    if dtype is None:
        pair = next((PairType(argument.pair, common) for argument in given if argument.pair), None)
    fmt = pair.word if pair else common if dtype is None else format_of(dtype)
    if pair and mode != Rounding.NEAREST_EVEN:
        raise ValueError("a DoubleWord result has no directed rounding; pass a plain dtype")
    weak, uses = promote([common, fmt]), [Use.NEAREST, Use.RESIDUAL] if pair else [Use.under(mode)]
    words = [argument.words(places, weak, uses) for argument, places in zip(factors, found.places)]
    addends = _addend_words(add, found, weak, uses) if add else []
    high = _summed(words, addends, found, fmt, mode, spec)
    if pair is None:
        return high
    # It is negated in place, and back again, so that no third array of its size is needed.
    room = high if isinstance(high, np.ndarray | Array) else None
    negated = Argument("sum", operations.negative(high, out=room, device=spec))
    low = _summed(
        words, addends + _addend_words(negated, found, weak, uses), found, fmt, mode, spec
    )
    if room is not None:
        operations.negative(room, out=room, device=spec)
    return pair.pair._normalised(high, low, spec)
