"""Runs a traced program on a call's operands: shapes, device, `out=` and the result."""

from __future__ import annotations

import importlib
import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from gpufma.array import labels
from gpufma.array.array import Array, allocate
from gpufma.array.operands import from_host, is_lazy, refuse_masked
from gpufma.backends.memory import Buffer, Resident, coincide, overlap
from gpufma.backends.reference import costs, evaluator
from gpufma.backends.wgpu.codegen.costs import needs_slicing
from gpufma.backends.wgpu.codegen.layout import layout_of
from gpufma.core import blocks
from gpufma.core.scalars import Number, scalar_bits
from gpufma.core.types import FLOAT64, MASK, Bits, Shape, Type, as_bits, find_type, type_of
from gpufma.ir.program import Program
from gpufma.ir.structure import Pair, children, in_order_of, rebuild
from gpufma.ir.tracing import INTEGER_OPERATIONS, Table, Traced, Value
from gpufma.placement import routing, selection
from gpufma.placement.device import HOST, Device

DeviceSpec: TypeAlias = Device | str | int | None

_SHORT = 4096
_IN_PLACE_BYTES = 1 << 26
_broadcast_shapes = lru_cache(maxsize=256)(np.broadcast_shapes)


class Operands:
    """A call's arguments. Each of `values` is bits, an Array or a Python number."""

    __slots__ = ("arrays", "kinds", "labels", "lazy", "shapes", "values")

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.kinds: list[Any] = []
        self.values: list[Any] = []
        self.shapes: list[Shape] = []
        self.arrays: list[Array] = []
        self.lazy = False  # whether a Dask array is among them
        self.labels: list[Any] = []
        for argument in arguments:
            self._add(argument, self.shapes)
        if len(self.labels) > 1:
            labels.require_broadcast_alike(self.labels)

    def _add(self, value: Any, shapes: list[Shape]) -> None:
        kind: Any = type(value)
        if kind is np.ndarray and (element := find_type(value.dtype)):
            value, kind = as_bits(value, element), element
            shapes.append(value.shape)
        elif kind is Array:
            kind = value._type
            self.arrays.append(value)
            shapes.append(value._data.shape)
        elif kind is Table:
            self._add(value.data, [])
            self.kinds[-1] = Table(self.kinds[-1])
            return
        elif kind is Value:
            raise ValueError("a traced value is used after its kernel returned")
        elif _is_python_number(value):
            kind = int if isinstance(value, int | np.integer) else float
        elif is_lazy(value):
            kind, self.lazy = type_of(value.dtype), True
            shapes.append(value.shape)
        else:
            self.labels.append(labels.axes_of(value))
            value, kind = from_host(value)
            shapes.append(value.shape)
        self.kinds.append(kind)
        self.values.append(value)


def _is_python_number(value: Any) -> bool:
    """A NumPy integer passes as a loop's count, and is refused where it meets arithmetic."""
    if isinstance(value, np.generic):
        return isinstance(value, np.integer)
    return isinstance(value, Number) and not isinstance(value, bool)


def lazily() -> Any:
    """The plug-in that takes over calls on Dask arrays."""
    return importlib.import_module("gpufma.interop.dask")


def broadcast(shapes: Sequence[Shape]) -> Shape:
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    try:
        return _broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"shapes {', '.join(map(str, shapes))} do not broadcast; aligned on the right, "
            "lengths must be equal or 1"
        ) from None


def _plain(number: Any) -> Any:
    return int(number) if isinstance(number, np.integer) else number


def feed(traced: Traced, values: Sequence[Any]) -> list[Any]:
    """The program's inputs."""
    if traced.integer_steps:
        values = list(values)
        for op, operands in traced.integer_steps:
            numbers = (int(values[k]) for k in operands)
            values.append(operands[0] if op == "literal" else INTEGER_OPERATIONS[op](*numbers))
    computed: list[Bits] = []
    if traced.prelude is not None:
        scalars = [
            np.array(scalar_bits(_plain(values[k]), FLOAT64, use), np.uint64)
            for _, k, _, use, _ in traced.prelude_feeds
        ]
        computed = [np.empty((), element.bits) for element in traced.prelude.output_types]
        HOST.run(traced.prelude, scalars, computed)
    inputs = []
    for origin, position, element, use, _ in traced.feeds:
        if origin == "array":
            inputs.append(values[position])
        elif origin == "literal":
            inputs.append(np.array(position, element.bits))
        elif element is MASK:
            inputs.append(computed[position])
        else:
            number = (
                values[position] if origin == "scalar" else computed[position].view("f8").item()
            )
            inputs.append(np.array(scalar_bits(number, element, use), element.bits))
    return inputs


def targets_of(out: Any, result: Any) -> list[Any]:
    """The arrays of `out`, one for each leaf of `result`, checked against its type."""
    parts = children(result)
    if isinstance(out, tuple) and len(out) == 1 and not isinstance(result, tuple | list):
        (out,) = out
    if parts is not None:
        given = children(out)
        if (
            given is None
            or len(given) != len(parts)
            or isinstance(out, Pair) != isinstance(result, Pair)
        ):
            wanted = (
                type(result).__name__
                if isinstance(result, Pair)
                else f"tuple of {len(parts)} arrays"
            )
            raise TypeError(f"out must be a {wanted}, like the result")
        return [target for pair in zip(given, parts) for target in targets_of(*pair)]
    refuse_masked(out)
    if isinstance(out, Array):
        out._check_writable()
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or an Array, not {type(out).__name__}")
    elif not out.flags.writeable:
        raise ValueError("out is read-only; pass a writable array")
    if find_type(out.dtype) is not result:
        raise TypeError(
            f"out is {out.dtype}, but the result is {result.dtype}, and could round twice; "
            f"pass an out of {result.dtype}, or convert the operands with gpufma.astype"
        )
    return [out]


def home_of(arrays: Sequence[Array], targets: Sequence[Any], spec: DeviceSpec) -> Device | None:
    """The device that is named, or else that of the Arrays."""
    device = None if spec is None else selection.get_device(spec)
    written = [target for target in targets if isinstance(target, Array)]
    for array in written if device else (*arrays, *written):
        device = device or array.device
        if array.device.memory is not device.memory:
            raise ValueError(
                f"this call has an Array on {array.device} but runs on {device}; "
                "move it with .to_device()"
            )
    return device


def _protected(
    program: Program, inputs: list[Any], outputs: Sequence[Any], device: Device | None = None
) -> list[Any]:
    """The inputs, with a copy of each one that an output could overwrite before it is read."""
    for output in outputs:
        for k, x in enumerate(inputs):
            if x is output and k not in program.tables:
                continue
            if overlap(x, output) and (k in program.tables or not coincide(x, output)):
                own = device if isinstance(x, Resident) and device else HOST
                inputs[k] = own.empty(x.shape, program.inputs[k].type)
                own.copy(x, inputs[k])
    return inputs


def _check_distinct(targets: Sequence[Any]) -> None:
    memories = [t._data if isinstance(t, Array) else t for t in targets]
    if any(overlap(x, y) for k, x in enumerate(memories) for y in memories[:k]):
        raise ValueError("two arrays of out overlap; give each result its own")


def _simplified(array: Bits) -> Bits:
    """Without expanded axes, and 0-d if one element is left."""
    array = blocks.unexpanded(array)
    return array.reshape(()) if array.size == 1 else array


def _work(program: Program, inputs: list[Bits], outputs: list[Bits]) -> Callable[[Device], None]:
    return lambda place: place.run(program, inputs, outputs)


def _in_place_work(
    program: Program, inputs: list[Bits], outputs: list[Bits]
) -> Callable[[Device], None]:
    """If an adapter fails midway, the host goes on from the first box that was not written."""
    size = _IN_PLACE_BYTES // sum(x.itemsize for x in outputs)
    boxes = deque(blocks.boxes(outputs[0].shape, size))

    def work(place: Device) -> None:
        while boxes:
            box = boxes[0]
            parts = [
                x if k in program.tables else blocks.part(x, box) for k, x in enumerate(inputs)
            ]
            targets = [blocks.within(x, box) for x in outputs]
            results = targets if place is HOST else [np.empty(x.shape, x.dtype) for x in targets]
            place.run(program, parts, results)
            for target, result in zip(targets, results):
                target[...] = result
            boxes.popleft()

    return work


def _run_numpy(
    program: Program, inputs: list[Any], targets: Sequence[Any], shape: Shape, device: Device | None
) -> list[Any]:
    """Walks in the order of the first full operand's memory; a new result has that order too."""
    types = program.output_types
    outputs = [as_bits(np.asarray(target), element) for target, element in zip(targets, types)]
    if outputs:
        inputs = _protected(program, inputs, outputs)
    order = None
    if len(shape) > 1:
        full = next((x for x in (*inputs, *outputs) if x.shape == shape), None)
        if full is not None and not full.flags.c_contiguous:
            order = blocks.memory_order(full)
            inputs = [
                x if k in program.tables else blocks.transposed(x, order)
                for k, x in enumerate(inputs)
            ]
            outputs = [x.transpose(order) for x in outputs]
            shape = tuple(shape[axis] for axis in order)
    outputs = outputs or [np.empty(shape, element.bits) for element in types]
    if device is not None and outputs[0].size:
        device.run(program, inputs, outputs)
    elif outputs[0].size:
        passes = costs.passes(program, inputs, outputs[0].size)
        arrays = sum(x.ndim > 0 for x in inputs) + len(outputs)
        in_place = targets and any(np.may_share_memory(x, y) for x in inputs for y in outputs)
        work = (_in_place_work if in_place else _work)(program, inputs, outputs)
        routing.run(program, passes, arrays, work)
    if order is not None:
        outputs = [x.transpose(np.argsort(order)) for x in outputs]
    return [x.view(t.dtype) if shape else x.view(t.dtype)[()] for x, t in zip(outputs, types)]


def _run_resident(
    program: Program, inputs: list[Any], targets: Sequence[Any], shape: Shape, device: Device
) -> Sequence[Any]:
    types = program.output_types
    results = targets or [allocate(shape, element, device) for element in types]
    data = [data_for(x, device) if type(x) is Array else x for x in inputs]
    outputs = [
        x._data if type(x) is Array else as_bits(np.asarray(x), element)
        for x, element in zip(results, types)
    ]
    if math.prod(shape):
        device.run(
            program, _protected(program, data, outputs, device) if targets else data, outputs
        )
    return results


def data_for(array: Array, device: Device) -> Any:
    """Its elements in a memory that `device` reads: its own, or the host's."""
    if array.device.memory is device.memory or array.device is HOST:
        return array._data
    return array.to_device(device)._data


def _run_short(traced: Traced, operands: Operands) -> Any:
    """The commonest small call, without the general path's costs; None for any other."""
    program, shapes = traced.program, operands.shapes
    if not traced.is_plain or not shapes[0] or shapes.count(shapes[0]) != len(shapes):
        return None
    size = math.prod(shapes[0])
    if not 0 < size <= _SHORT or not routing.stays_on_host(costs.passes(program, (), size)):
        return None
    inputs = feed(traced, operands.values)
    if len(shapes[0]) > 1 and not all(map(blocks.is_packed, inputs)):
        return None  # the result takes its order in memory from them
    vectors = [blocks.packed(x).ravel() for x in inputs]
    result = evaluator.evaluate(program, vectors)[0].view(traced.result.dtype)
    return result if len(shapes[0]) == 1 else result.reshape(shapes[0])


def run(traced: Traced, operands: Operands, out: Any, spec: DeviceSpec) -> Any:
    if operands.lazy:
        return lazily().elementwise(traced, operands, out, spec)
    if out is None and spec is None and not operands.arrays:
        result = _run_short(traced, operands)
        if result is not None:
            return result
    program, shape = traced.program, broadcast(operands.shapes)
    targets = [] if out is None else targets_of(in_order_of(traced.result, out), traced.result)
    if targets:
        shape = check_out_shape(targets, shape)
        _check_distinct(targets)
    inputs = feed(traced, operands.values)
    for k, x in enumerate(inputs):
        if type(x) is np.ndarray and (x.size == 1 or 0 in x.strides) and k not in program.tables:
            inputs[k] = _simplified(x)
    resident = operands.arrays or any(isinstance(target, Array) for target in targets)
    device = home_of(operands.arrays, targets, spec) if resident or spec is not None else None
    results: Sequence[Any]
    if device and resident:
        results = _run_resident(program, inputs, targets, shape, device)
    else:
        results = _run_numpy(program, inputs, targets, shape, device)
    if isinstance(traced.result, Type):
        return (targets or results)[0]
    return out if isinstance(out, Pair) else rebuild(traced.result, iter(targets or results))


def check_out_shape(targets: Sequence[Any], wanted: Shape) -> Shape:
    """The one shape of `targets`, to which `wanted` must broadcast."""
    shape = targets[0].shape
    if any(t.shape != shape for t in targets) or not broadcasts_to(wanted, shape):
        shapes = ", ".join(str(target.shape) for target in targets)
        raise ValueError(f"out has shape {shapes}, but the result has shape {wanted}")
    return shape


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    return len(shape) <= len(target) and all(n in (1, m) for n, m in zip(shape[::-1], target[::-1]))


def source(traced: Traced, operands: Operands, spec: DeviceSpec) -> str:
    """The shader for a call."""
    inputs = [
        x if isinstance(x, Array) or k in traced.program.tables else _simplified(x)
        for k, x in enumerate(feed(traced, operands.values))
    ]
    device = home_of(operands.arrays, [], spec) or selection.get_device()
    shape = broadcast(operands.shapes)

    def access(k: int, x: Any) -> str | Shape:
        if k in traced.program.tables or not (isinstance(x, Array) or x.ndim):
            return "table" if x.ndim else "uniform"
        data = x._data if isinstance(x, Array) else x
        if not isinstance(data, Resident):  # as it is once staged
            data = Resident(Buffer(None), x.shape, traced.program.inputs[k].type)
        return data.access(shape)

    accesses = tuple(access(k, x) for k, x in enumerate(inputs))
    layout, _ = layout_of(accesses, ("dense",) * len(traced.program.outputs), shape)
    return device.source(traced.program, layout, needs_slicing(traced.program, inputs))
