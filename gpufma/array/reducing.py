"""Runs a reduction on a call's operands. All that follows from their signature is kept."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpufma.array import axes, call, feeding, labels, operations, plugins
from gpufma.array.axes import Pairing, Places, aligned
from gpufma.array.feeding import Inputs, Values
from gpufma.array.fused import sum_type
from gpufma.array.handle import Handle
from gpufma.array.hints import Axes
from gpufma.array.operands import Operands
from gpufma.backends.memory import View
from gpufma.backends.protocol import Run
from gpufma.core import blocks
from gpufma.core.caching import SizedCache
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import Use
from gpufma.core.types import FLOAT64, INT64, MASK, Format, Type, promote, require_format
from gpufma.ir.feeds import FromArray, FromLiteral, FromScalar
from gpufma.ir.jobs import Aggregate, Contraction, How, Reduction, Sum
from gpufma.ir.pairs import DTypeLike, Pair, PairType
from gpufma.ir.partials import Partial
from gpufma.ir.program import identity
from gpufma.ir.tracing import trace_function
from gpufma.ir.values import current, no_reductions
from gpufma.placement.device import HOST, Device
from gpufma.placement.selection import DeviceSpec, get_device

_REDUCTION_BYTES = 1 << 13  # roughly, of one that is prepared

# Gives a reduction's result from the values of its operands.
Prepared: TypeAlias = Callable[[Values], object]


class Word(NamedTuple):
    """One array of a reduction, and where each of its axes goes."""

    source: FromArray | FromScalar | FromLiteral
    type: Type
    places: Places


class Argument(NamedTuple):
    """An operand as given: one word, or the two of a double word."""

    positions: range  # among the call's values
    pair: type[Pair] | None
    types: list[Type]  # none for a Python scalar
    shape: blocks.Shape

    def words(self, places: Places, weak: Format, uses: Sequence[Use]) -> list[Word]:
        """A Python scalar becomes one word in `weak` for each of `uses`."""
        if self.types:
            return [Word(FromArray(k), t, places) for k, t in zip(self.positions, self.types)]
        return [Word(FromScalar(self.positions[0], weak, use), weak, ()) for use in uses]


class Request(NamedTuple):
    """A call of a reduction. What is prepared from it keeps none of the operands."""

    name: str
    arguments: list[Argument]
    operands: Operands
    spec: DeviceSpec  # a Device or None, unless the operands are lazy


def constant(element: Type, bits: int) -> Word:
    return Word(FromLiteral(bits, element, 0), element, ())


class Launch:
    """One job on some words. Its reduced axes are not empty."""

    def __init__(
        self, job: Reduction, words: Sequence[Word], found: Pairing, request: Request
    ) -> None:
        self._job, self._words, self._found, self._spec = job, words, found, request.spec
        self._getters = [feeding.getter(word.source) for word in words]
        self._rows, self._is_lazy = found.shape[: found.kept], request.operands.lazy
        arrays = request.operands.arrays
        self._array_class = next(map(type, arrays), None)
        named = request.spec if isinstance(request.spec, Device) else None
        self._device = call.home_of(arrays, [], named)
        self._adapters: list[tuple[int, Callable[..., View]]] | None = None
        self._run: Run | None = None

    def _adapters_for(self, views: Inputs) -> list[tuple[int, Callable[..., View]]]:
        adapters: list[tuple[int, Callable[..., View]]] = []
        for k, (x, word) in enumerate(zip(views, self._words)):
            shape = self._found.shape if k < self._job.varying else self._rows
            if isinstance(x, Handle):
                adapters.append((k, call.reader(x, self._device or HOST)))
            if x.shape != shape or word.places != tuple(range(len(shape))):
                adapters.append((k, partial(aligned, places=word.places, shape=shape)))
        return adapters

    def _aligned(self, views: Inputs) -> Inputs:
        if self._adapters is None:
            self._adapters = self._adapters_for(views)
        for k, adapt in self._adapters:
            views[k] = adapt(views[k])
        return views

    def _execute(self, views: Inputs, output: View, values: Values) -> None:
        self._run = self._run or call.prepare(self._device, self._job, views, [output])
        self._run(views, [output])

    def partial_sums(self, may_err: bool, values: Values) -> Partial:
        """Of a sum, without their rounding. There is at least one."""
        assert isinstance(self._job, Sum)
        views = self._aligned([get(values) for get in self._getters])
        return call.partial_sums(self._device, self._job, views, self._found.kept, may_err)

    def __call__(self, values: Values) -> object:
        job, shape, device = self._job, self._found.result_shape, self._device
        views: Inputs = [get(values) for get in self._getters]
        if self._is_lazy:
            return plugins.LAZY_ARRAYS.loaded.reduction(
                job, self._words, views, self._found, self._spec
            )
        element, home = job.result, device if device and self._array_class else HOST
        output = home._backend.empty(self._rows, element)
        if output.size:
            self._execute(self._aligned(views), output, values)
        if self._array_class or not isinstance(output, np.ndarray):
            result = (self._array_class or Handle)(output, element, home)
            return result if shape == self._rows else result.reshape(shape)
        return output.reshape(shape).view(element.dtype)[()]


def addend_places(shape: blocks.Shape, found: Pairing) -> Places:
    if not blocks.broadcasts_to(shape, found.result_shape):
        raise ValueError(
            f"add has shape {shape}, which does not broadcast to shape {found.result_shape}"
        )
    # keepdims does not reorder the longer axes.
    long_axes = iter(axis for axis, length in enumerate(found.shape[: found.kept]) if length != 1)
    places = [next(long_axes) if length != 1 else None for length in found.result_shape]
    own = zip(places[len(places) - len(shape) :], shape)
    return tuple(place if length != 1 else None for place, length in own)


def _is_contraction(factors: Sequence[Argument], found: Pairing) -> bool:
    """Whether the first factor has no columns, and the second no rows."""
    if len(factors) != 2 or found.kept < 2 or len(found.shape) != found.kept + 1:
        return False
    return not any(
        place == lacking and length > 1
        for factor, places, lacking in zip(factors, found.places, (found.kept - 1, found.kept - 2))
        for place, length in zip(places, factor.shape)
    )


def exact_sum(
    request: Request,
    found: Pairing,
    dtype: DTypeLike | None,
    mode: Rounding,
    launcher: type[Launch] = Launch,
) -> tuple[Prepared, Sequence[Places]]:
    """Of the products of those arguments that `found` pairs, and of any addend after them."""
    given, count = request.arguments, len(found.places)
    places = [*found.places, *(addend_places(add.shape, found) for add in given[count:])]
    common = promote(require_format(element) for argument in given for element in argument.types)
    own = next((PairType(argument.pair, common) for argument in given if argument.pair), common)
    fmt, pair = sum_type(own, dtype, mode)
    weak, uses = promote([common, fmt]), [Use.NEAREST, Use.RESIDUAL] if pair else [Use.under(mode)]
    words = [argument.words(own, weak, uses) for argument, own in zip(given, places)]

    def launch(addends: list[Word]) -> Launch:
        factors, own_axes = words[:count], found
        if not found.length:  # the addends alone, or +0
            factors, addends, own_axes = [addends or [constant(fmt, 0)]], [], found.of_one_term()
        positions = itertools.count()
        terms = itertools.product(*[[next(positions) for _ in factor] for factor in factors])
        varying = [word for factor in factors for word in factor]
        kind = Contraction if found.length and _is_contraction(given[:count], found) else Sum
        formats = tuple(require_format(word.type) for word in addends)
        job = kind(identity(*(word.type for word in varying)), tuple(terms), formats, fmt, mode)
        return (launcher if found.length else Launch)(job, [*varying, *addends], own_axes, request)

    addends = [word for add in words[count:] for word in add]
    high = launch(addends)
    if pair is None:
        return high, places
    rest = launch([*addends, Word(FromArray(-1), fmt, addend_places(found.result_shape, found))])
    return partial(_in_two_words, pair, high, rest, request.spec), places


def _in_two_words(
    pair: type[Pair], first: Launch, rest: Launch, spec: DeviceSpec, values: Values
) -> Pair:
    """The low word is the same sum, less the high word."""
    high: Any = first(values)
    # It is negated in place, and back again, so that no third array of its size is needed.
    room = high if isinstance(high, np.ndarray | Handle) else None
    negated = Operands([operations.negative(high, out=room, device=spec)])
    low = rest([*values, *negated.values])
    if room is not None:
        operations.negative(room, out=room, device=spec)
    return pair._normalised(high, low, spec)


def _arguments(name: str, operands: Operands, pairs: Sequence[type[Pair] | None]) -> list[Argument]:
    found, start = [], 0
    for pair in pairs:
        positions = range(start, start := start + (2 if pair else 1))
        types = [kind for k in positions if isinstance(kind := operands.kinds[k], Type)]
        shape = operands.values[positions[0]].shape if types else ()
        if math.isnan(math.prod(shape)):
            raise ValueError(
                f"{name} needs a Dask array's shape; call x.compute_chunk_sizes() first"
            )
        found.append(Argument(positions, pair, types, shape))
    return found


_reductions = SizedCache[tuple[Prepared, list[Places]]](call.PREPARED_BYTES)


def run(
    name: str,
    prepare: Callable[..., tuple[Prepared, Sequence[Places]]],
    given: Sequence[object],
    spec: DeviceSpec,
    *options: object,
) -> Any:
    """`prepare` takes a `Request` and the options. It also says where each argument's axes go."""
    if current.trace is not None:
        raise no_reductions(name)
    operands = Operands(given)
    spec = spec if spec is None or operands.lazy else get_device(spec)
    key = name, options, call.default_key(spec, operands), *operands.signature
    known = None if operands.lazy else _reductions.get(key)
    if known is None:
        arguments = _arguments(
            name, operands, [type(x) if isinstance(x, Pair) else None for x in given]
        )
        prepared, places = prepare(Request(name, arguments, operands, spec), *options)
        known = prepared, [own for x, own in zip(arguments, places) for _ in x.positions]
        if not operands.lazy:
            _reductions.put(key, known, _REDUCTION_BYTES)
    if operands.labels:
        labels.require_alike((own, known[1][k]) for k, own in operands.labels.items())
    return known[0](operands.values)


def over_axes(request: Request, axis: Axes, keepdims: bool) -> Pairing:
    """Of the first argument."""
    shape, first = request.arguments[0].shape, request.operands.values[0]
    strides = getattr(first._data if isinstance(first, Handle) else first, "strides", None)
    order = range(len(shape)) if strides is None else blocks.memory_order(strides)
    return axes.over_axes(shape, axis, keepdims, order)


def aggregated(
    request: Request, found: Pairing, job: Aggregate, if_empty: int
) -> tuple[Prepared, Sequence[Places]]:
    """Of one argument. Where it has no elements, the bits `if_empty` stand for them."""
    (word,) = request.arguments[0].words(found.places[0], FLOAT64, [Use.NEAREST])
    if not found.length:
        word, found = constant(word.type, if_empty), found.of_one_term()
    return Launch(job, [word], found, request), found.places


def _prepare_aggregate(
    request: Request, how: How, axis: Axes, keepdims: bool
) -> tuple[Prepared, Sequence[Places]]:
    (argument,), name, found = request.arguments, request.name, over_axes(request, axis, keepdims)
    if argument.pair:
        raise TypeError(
            f"gpufma.{name} takes plain numbers; for a DoubleWord, pass x.hi or "
            "x.astype(np.float64)"
        )
    element = (*argument.types, FLOAT64)[0]
    if name != how:  # it asks which elements are not zero
        result = INT64 if how == "add" else MASK
        program = trace_function(lambda x: x.astype(bool).astype(result.dtype), [element]).program
    elif found.length or 0 in found.result_shape:
        program = identity(element)
    else:
        raise ValueError(f"the {name} of no elements is not defined")
    return aggregated(request, found, Aggregate(program, how), how == "min")


def aggregate(
    name: str, x: object, spec: DeviceSpec, how: How, axis: Axes = None, keepdims: bool = False
) -> Any:
    return run(name, _prepare_aggregate, [x], spec, how, axes.hashable(axis), keepdims)
