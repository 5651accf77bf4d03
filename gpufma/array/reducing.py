"""Runs a reduction on a call's operands. All that follows from their signature is kept."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpufma.array import call, feeding, labels, operations, plugins
from gpufma.array.axes import Pairing, Places, aligned
from gpufma.array.feeding import Inputs, Values
from gpufma.array.handle import Handle
from gpufma.array.operands import Operands
from gpufma.backends.memory import View
from gpufma.backends.protocol import Run
from gpufma.core import blocks
from gpufma.core.caching import SizedCache
from gpufma.core.rounding import Rounding
from gpufma.core.scalars import Use
from gpufma.core.types import Format, Type, promote, require_format
from gpufma.ir.feeds import FromArray, FromLiteral, FromScalar
from gpufma.ir.jobs import Contraction, Reduction, Sum
from gpufma.ir.pairs import DTypeLike, Pair, PairType, element_type
from gpufma.ir.program import identity
from gpufma.ir.values import current, no_reductions
from gpufma.placement import routing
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
        self._adapters: list[tuple[int, Callable[..., View]]] = []
        self._run: Run | None = None

    def _prepare(self, views: Inputs) -> None:
        adapters: list[tuple[int, Callable[..., View]]] = []
        for k, (x, word) in enumerate(zip(views, self._words)):
            shape = self._found.shape if k < self._job.varying else self._rows
            if isinstance(x, Handle):
                adapters.append((k, call.reader(x, self._device or HOST)))
            if x.shape != shape or word.places != tuple(range(len(shape))):
                adapters.append((k, partial(aligned, places=word.places, shape=shape)))
        self._adapters = adapters

    def __call__(self, values: Values) -> object:
        job, shape, device = self._job, self._found.result_shape, self._device
        views: Inputs = [get(values) for get in self._getters]
        if self._is_lazy:
            return plugins.LAZY_ARRAYS.loaded.reduction(
                job, self._words, views, self._found, self._spec
            )
        if self._run is None:
            self._prepare(views)
        for k, adapt in self._adapters:
            views[k] = adapt(views[k])
        element, home = job.result, device if device and self._array_class else HOST
        output = home._backend.empty(self._rows, element)
        if output.size:
            self._run = self._run or call.prepare(device, job, views, [output])
            self._run(views, [output])
        if self._array_class or not isinstance(output, np.ndarray):
            result = (self._array_class or Handle)(output, element, home)
            return result if shape == self._rows else result.reshape(shape)
        return output.reshape(shape).view(element.dtype)[()]


def _addend_places(shape: blocks.Shape, found: Pairing) -> Places:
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
    request: Request, found: Pairing, dtype: DTypeLike | None, mode: Rounding
) -> tuple[Prepared, Sequence[Places]]:
    """Of the products of those arguments that `found` pairs, and of any addend after them."""
    given, count = request.arguments, len(found.places)
    places = [*found.places, *(_addend_places(add.shape, found) for add in given[count:])]
    common = promote(require_format(element) for argument in given for element in argument.types)
    own = next((PairType(argument.pair, common) for argument in given if argument.pair), common)
    target = own if dtype is None else element_type(dtype, common)
    pair = target.pair if isinstance(target, PairType) else None
    fmt = target.word if isinstance(target, PairType) else require_format(target)
    if pair and mode != Rounding.NEAREST_EVEN:
        raise ValueError("a DoubleWord result has no directed rounding; pass a plain dtype")
    weak, uses = promote([common, fmt]), [Use.NEAREST, Use.RESIDUAL] if pair else [Use.under(mode)]
    words = [argument.words(own, weak, uses) for argument, own in zip(given, places)]

    def launch(addends: list[Word]) -> Launch:
        factors, axes = words[:count], found
        if not found.length:  # the addends alone, or +0
            factors, addends, axes = [addends or [constant(fmt, 0)]], [], found.of_one_term()
        positions = itertools.count()
        terms = itertools.product(*[[next(positions) for _ in factor] for factor in factors])
        varying = [word for factor in factors for word in factor]
        kind = Contraction if found.length and _is_contraction(given[:count], found) else Sum
        formats = tuple(require_format(word.type) for word in addends)
        job = kind(identity(*(word.type for word in varying)), tuple(terms), formats, fmt, mode)
        return Launch(job, [*varying, *addends], axes, request)

    addends = [word for add in words[count:] for word in add]
    high = launch(addends)
    if pair is None:
        return high, places
    rest = launch([*addends, Word(FromArray(-1), fmt, _addend_places(found.result_shape, found))])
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
    key = name, options, spec or bool(operands.arrays) or routing.setting(), *operands.signature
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
        labels.require_alike((axes, known[1][k]) for k, axes in operands.labels.items())
    return known[0](operands.values)
