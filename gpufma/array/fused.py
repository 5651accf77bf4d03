"""A kernel's `sum`, `max` and `min`. All that follows from a call's signature is kept."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from gpufma.array import axes, call, plugins
from gpufma.array.feeding import Inputs, Values
from gpufma.array.operands import Operands
from gpufma.backends.memory import View, arranged
from gpufma.backends.protocol import Run, run
from gpufma.core import blocks
from gpufma.core.caching import SizedCache
from gpufma.core.rounding import Rounding
from gpufma.core.types import (
    INT64,
    UINT32,
    UINT64,
    Format,
    Type,
    require_format,
    require_integer,
)
from gpufma.ir.feeds import Traced
from gpufma.ir.jobs import Aggregate, Fused, How, Map, Reduction, Sum
from gpufma.ir.pairs import DTypeLike, Pair, PairType, element_type
from gpufma.ir.program import Program, identity
from gpufma.ir.tracing import trace_function
from gpufma.ir.trees import children, leaves, with_children
from gpufma.placement.device import HOST, Device
from gpufma.placement.selection import DeviceSpec, get_device


class Options(NamedTuple):
    how: How
    axis: int | tuple[int, ...] | None
    keepdims: bool
    dtype: DTypeLike | None = None
    rounding: Rounding = Rounding.NEAREST_EVEN


@cache
def _cast(source: Type, target: Type) -> Program:
    return trace_function(lambda x: x.astype(target.dtype), [source]).program


def integer_total(element: Type, dtype: DTypeLike | None) -> Aggregate:
    """The sum of integers or of masks, which as in NumPy has 64 bits by default."""
    default = UINT64 if element in (UINT32, UINT64) else INT64
    target = default if dtype is None else element_type(dtype)
    if isinstance(target, Format | PairType):
        require_format(element)
    return Aggregate(_cast(element, require_integer(target)), "add")  # type: ignore[arg-type]


def sum_type(
    own: Format | PairType, dtype: DTypeLike | None, mode: Rounding
) -> tuple[Format, type[Pair] | None]:
    """The format of a float sum's words, and their class if there are two."""
    target = (
        own
        if dtype is None
        else element_type(dtype, own.word if isinstance(own, PairType) else own)
    )
    if not isinstance(target, PairType):
        return require_format(target), None
    if mode != Rounding.NEAREST_EVEN:
        raise ValueError("a DoubleWord result has no directed rounding; pass a plain dtype")
    return target.word, target.pair


def each_number(function: Callable[[Any], object], tree: object) -> object:
    """A tree with `function` of each leaf in its place. Here a double word is a leaf."""
    parts = None if isinstance(tree, Pair) else children(tree)
    if parts is None:
        return function(tree)
    return with_children(tree, [each_number(function, part) for part in parts])


@cache
def _negation(fmt: Type) -> Map:
    return Map(trace_function(operator.neg, [fmt]).program)


class _FusedCall(call.Supply):
    def __init__(
        self, traced: Traced, operands: Operands, named: Device | None, options: Options
    ) -> None:
        super().__init__(traced, operands, (), named)
        self._options, self._tree = options, traced.result
        self._parts: list[Reduction] = []
        self._pairs: list[type[Pair] | None] = []
        each_number(self._add_part, traced.result)
        inputs = self.inputs(operands.values)
        moved = {k: x for k, x in enumerate(inputs) if x.ndim and k not in self._program.tables}
        full = (blocks.memory_order(x.strides) for x in moved.values() if x.shape == self.shape)
        self._found = found = axes.over_axes(
            self.shape, options.axis, options.keepdims, next(full, range(len(self.shape)))
        )
        if not found.length and options.how != "add" and 0 not in found.result_shape:
            raise ValueError(f"the {options.how} of no elements is not defined")
        for k, x in moved.items():
            lengths = dict(zip(places := found.places[0][-x.ndim :], x.shape))
            shape = tuple(lengths.get(axis, 1) for axis in range(len(found.shape)))
            self._adapters.append((k, partial(axes.aligned, places=places, shape=shape)))
        self._runs: dict[tuple[Reduction, ...], Run] = {}
        self._home = self.device if self.device and self._array_class else HOST

    def _add_part(self, result: Type | Pair) -> None:
        (how, _, _, dtype, mode), words, pair = self._options, leaves(result), None
        if how != "add":
            if isinstance(result, Pair):
                raise TypeError(
                    f"a kernel's {how} takes plain numbers; for a DoubleWord, return x.hi"
                )
            self._parts.append(Aggregate(identity(result), how))
        elif isinstance(words[0], Format):
            fmt, pair = sum_type(
                PairType(type(result), words[0]) if isinstance(result, Pair) else words[0],
                dtype,
                mode,
            )
            terms = tuple((k,) for k in range(len(words)))
            self._parts.append(Sum(identity(*words), terms, (), fmt, mode))
        else:
            self._parts.append(integer_total(words[0], dtype))
        self._pairs.append(pair)

    def _launch(self, parts: tuple[Reduction, ...], operands: Inputs) -> list[View]:
        found, backend = self._found, self._home._backend
        outputs = [backend.empty(found.shape[: found.kept], part.result) for part in parts]
        if math.prod(found.shape):
            if parts not in self._runs:
                job = Fused(self._program, parts, found.shape)
                self._runs[parts] = call.prepare(self.device, job, operands, outputs)
            self._runs[parts](operands, outputs)
        elif outputs[0].size:
            for output, part in zip(outputs, parts):
                backend.copy(np.zeros((), part.result.bits), output)
        return outputs

    def _low_words(self, inputs: Inputs, highs: Sequence[View]) -> list[View]:
        """They are the same sums, less the high words."""
        parts, addends, backend = [], [], self._home._backend
        for part, pair, high in zip(self._parts, self._pairs, highs):
            if pair and isinstance(part, Sum):
                part = replace(part, addends=(part.result,))
                addends.append(backend.empty(high.shape, part.result))
                if high.size:
                    run(backend, _negation(part.result), [high], addends[-1:])
            parts.append(part)
        return self._launch(tuple(parts), [*inputs, *addends])

    def _result(self, output: View, element: Type) -> object:
        output = arranged(output, lambda x: x.reshape(self._found.result_shape))
        if self._array_class:
            return self._array_class(output, element, self._home)
        return output.view(element.dtype)[()]  # type: ignore[call-arg, index, arg-type]

    def __call__(self, values: Values) -> object:
        inputs = self.inputs(values)
        highs = self._launch(tuple(self._parts), inputs)
        lows = self._low_words(inputs, highs) if any(self._pairs) else highs

        def results() -> Iterator[object]:
            for part, pair, high, low in zip(self._parts, self._pairs, highs, lows):
                first = self._result(high, part.result)
                yield (
                    pair._normalised(first, self._result(low, part.result), self.device)
                    if pair
                    else first
                )

        each = results()
        return each_number(lambda _: next(each), self._tree)


_calls = SizedCache[_FusedCall](call.PREPARED_BYTES)


def reduced(traced: Traced, operands: Operands, spec: DeviceSpec, options: Options) -> object:
    if operands.lazy:
        reduce = partial(plugins.LAZY_ARRAYS.loaded.reduced_terms, options=options, spec=spec)
        return each_number(reduce, call.run(traced, operands, None, spec))
    named = None if spec is None else get_device(spec)
    key = traced, options, call.default_key(named, operands), *operands.signature
    known = _calls.get(key) or _calls.put(
        key, _FusedCall(traced, operands, named, options), traced.program.nbytes
    )
    return known(operands.values)
