"""Runs a traced program on a call's operands. All that follows from their signature is kept."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import cast

import numpy as np

from gpufma.array import feeding, plugins
from gpufma.array.feeding import Inputs, Values
from gpufma.array.handle import Handle
from gpufma.array.operands import Operands
from gpufma.array.targets import Target, common_shape, protect, targets_of
from gpufma.backends import memory
from gpufma.backends.memory import View
from gpufma.backends.protocol import Run
from gpufma.core import blocks
from gpufma.core.binary import Bits
from gpufma.core.caching import SizedCache
from gpufma.core.types import Type, as_bits
from gpufma.ir.feeds import Traced
from gpufma.ir.jobs import Job, Map, Sum
from gpufma.ir.pairs import Pair
from gpufma.ir.partials import Partial
from gpufma.ir.trees import in_order_of, rebuild
from gpufma.placement import routing
from gpufma.placement.device import HOST, Device, share_memory, wgpu_backend
from gpufma.placement.selection import DeviceSpec, get_device

PREPARED_BYTES = 1 << 23


def home_of(
    read: Sequence[Handle], written: Sequence[Handle], named: Device | None
) -> Device | None:
    """The device that is named, or else that of the Arrays."""
    device = named
    for array in written if named else (*read, *written):
        device = device or array.device
        if not share_memory(array.device, device):
            raise ValueError(
                f"this call has an Array on {array.device} but runs on {device}; "
                "move it with .to_device()"
            )
    return device


def reader(array: Handle, device: Device) -> Callable[[Handle], View]:
    """Gives such an Array's elements in a memory that `device` reads: its own, or the host's."""
    if share_memory(array.device, device) or array.device is HOST:
        return attrgetter("_data")
    return lambda other: other.to_device(device)._data


def prepare(
    device: Device | None, job: Job, operands: Sequence[View], results: Sequence[View]
) -> Run:
    """On `device`, or else wherever is faster."""
    return (device._backend.prepare if device else routing.prepare)(job, operands, results)


def partial_sums(
    device: Device | None, job: Sum, operands: Sequence[View], kept: int, may_err: bool = False
) -> Partial:
    """As `prepare`, for a back end's `partial_sums`."""

    def work(place: Device) -> Partial:
        return place._backend.partial_sums(job, operands, kept, may_err)

    return work(device) if device else routing.routed(job, operands, operands[0].shape[:kept], work)


def _simplified(array: Bits) -> Bits:
    """Without expanded axes, and 0-d if one element is left."""
    array = blocks.unexpanded(array)
    return array.reshape(()) if array.size == 1 else array


def _blank(element: Type, empty: object) -> Bits:
    return np.zeros(1, element.bits)


class Supply:
    """Makes a traced program's inputs, for all operands and targets of one signature."""

    def __init__(
        self, traced: Traced, operands: Operands, targets: Sequence[Target], named: Device | None
    ) -> None:
        self._program = program = traced.program
        self.shape = blocks.broadcast(operands.shapes)
        if targets:
            self.shape = common_shape(targets, self.shape)
        written = [target for target in targets if isinstance(target, Handle)]
        self.device = home_of(operands.arrays, written, named)
        self._array_class = next(map(type, (*operands.arrays, *written)), None)
        self._feed = feeding.feeder(traced)
        # Each is applied to the input at its position.
        self._adapters: list[tuple[int, Callable[..., View]]] = []
        for k, x in enumerate(self._feed(operands.values)):
            if k in program.tables and not x.size:  # no index is in range, but one entry is read
                self._adapters.append((k, partial(_blank, program.input_types[k])))
            elif isinstance(x, Handle):
                self._adapters.append((k, reader(x, self.device or HOST)))
            elif k not in program.tables and x.ndim and (x.size == 1 or 0 in x.strides):
                self._adapters.append((k, _simplified))

    def inputs(self, values: Values) -> Inputs:
        inputs = self._feed(values)
        for k, adapt in self._adapters:
            inputs[k] = adapt(inputs[k])
        return inputs


class _Call(Supply):
    """A traced program as a map."""

    def __init__(
        self, traced: Traced, operands: Operands, targets: Sequence[Target], named: Device | None
    ) -> None:
        super().__init__(traced, operands, targets, named)
        self.is_single = isinstance(traced.result, Type)
        self._is_empty = not math.prod(self.shape)
        self._run: Run | None = None
        self._order: list[int] | None = None
        if self._array_class is None and len(self.shape) > 1:
            self._follow_memory([*self.inputs(operands.values), *cast("list[Bits]", targets)])

    def _follow_memory(self, arrays: Sequence[Bits]) -> None:
        """NumPy's are walked in the order of the first full one, which a new result gets too."""
        full = next((x for x in arrays if x.shape == self.shape), None)
        if full is not None and not full.flags.c_contiguous:
            self._order = order = blocks.memory_order(full.strides)
            self.shape = tuple(self.shape[axis] for axis in order)
            moved = set(range(len(self._program.inputs))) - self._program.tables
            self._adapters += [(k, partial(blocks.transposed, order=order)) for k in moved]

    def _launch(self, inputs: Inputs, outputs: Sequence[View]) -> None:
        if not self._is_empty:
            self._run = self._run or prepare(self.device, Map(self._program), inputs, outputs)
            self._run(inputs, outputs)

    def into(self, values: Values, outputs: Sequence[View], may_overlap: bool) -> None:
        inputs = self.inputs(values)
        if self._order:
            outputs = [x.transpose(self._order) for x in outputs]
        if may_overlap and protect(self._program, inputs, outputs, self.device or HOST):
            prepare(self.device, Map(self._program), inputs, outputs)(inputs, outputs)
        else:
            self._launch(inputs, outputs)

    def results(self, values: Values) -> Sequence[object]:
        inputs = self.inputs(values) if self._adapters else self._feed(values)
        shape, device = self.shape, self.device
        types = self._program.output_types
        if self._array_class and device:
            data = [device._backend.empty(shape, element) for element in types]
            self._launch(inputs, data)
            return [self._array_class(x, element, device) for x, element in zip(data, types)]
        results, outputs = [], []
        for element in types:
            results.append(result := np.empty(shape, element.dtype))
            outputs.append(result.view(element.bits))
        (self._run or self._launch)(inputs, outputs)
        if self._order:
            return [x.transpose(np.argsort(self._order)) for x in results]
        return results if shape else [x[()] for x in results]


_calls = SizedCache[_Call](PREPARED_BYTES)


def _prepared(
    key: object,
    traced: Traced,
    operands: Operands,
    targets: Sequence[Target],
    named: Device | None,
) -> _Call:
    return _calls.put(key, _Call(traced, operands, targets, named), traced.program.nbytes)


def run(traced: Traced, operands: Operands, out: object, spec: DeviceSpec) -> object:
    if operands.lazy:
        return plugins.LAZY_ARRAYS.loaded.elementwise(traced, operands, out, spec)
    named, result = None if spec is None else get_device(spec), traced.result
    key: object = traced, default_key(named, operands), *operands.signature
    if out is None:
        call = _calls.get(key) or _prepared(key, traced, operands, (), named)
        results = call.results(operands.values)
        return results[0] if call.is_single else rebuild(result, iter(results))
    single = isinstance(result, Type)
    targets = targets_of(out if single else in_order_of(result, out), result)
    outputs = [
        x._data if isinstance(x, Handle) else as_bits(np.asarray(x), element)
        for x, element in zip(targets, traced.program.output_types)
    ]
    sharing = memory.sharing([x._data for x in operands.arrays], outputs)
    key = (
        key,
        sharing,
        *[
            x._signature() if isinstance(x, Handle) else (x.dtype, x.shape, x.strides)
            for x in targets
        ],
    )
    call = _calls.get(key) or _prepared(key, traced, operands, targets, named)
    call.into(
        operands.values,
        outputs,
        bool(sharing) or len(outputs) > 1 or isinstance(outputs[0], np.ndarray),
    )
    return (
        targets[0] if single else out if isinstance(out, Pair) else rebuild(result, iter(targets))
    )


def device_for(arrays: Sequence[Handle], spec: DeviceSpec) -> Device | None:
    """As `home_of`, for a call with no `out`, and its `device=` as the user gave it."""
    return home_of(arrays, [], None if spec is None else get_device(spec))


def default_key(named: object, operands: Operands) -> object:
    """What the choice of a device depends on."""
    return named or bool(operands.arrays) or routing.setting()


def source(traced: Traced, operands: Operands, spec: DeviceSpec) -> str:
    """The shader for a call."""
    from gpufma.backends.wgpu.codegen.map_shader import emulated_source  # it is slow to load

    device = (
        home_of(operands.arrays, [], None if spec is None else get_device(spec)) or get_device()
    )
    inputs = [
        x._data if isinstance(x, Handle) else x if k in traced.program.tables else _simplified(x)
        for k, x in enumerate(feeding.feed(traced, operands.values))
    ]
    backend = wgpu_backend(device)
    return (backend.source if backend else emulated_source)(
        traced.program, inputs, blocks.broadcast(operands.shapes)
    )
