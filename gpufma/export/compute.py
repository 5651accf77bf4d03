"""Complete compute shaders around an include, for programs that bring no WGSL of their own."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from gpufma.backends.wgpu.codegen.templates import render
from gpufma.core.types import INDEX, MASK, Type
from gpufma.export.include import Include, comment


class Buffer(NamedTuple):
    name: str
    binding: int
    type: Type


class EntryPoint(NamedTuple):
    name: str
    inputs: list[Buffer]
    outputs: list[Buffer]
    call: str  # on x0, x1 and so on, which hold an element of each input
    results: list[str]  # for each output, its part of the call's `result`


class ComputeShader(NamedTuple):
    header: str  # comments, the binding layout among them
    code: str


def _shader(
    include: Include, entries: list[EntryPoint], prefix: str, notes: list[str]
) -> ComputeShader:
    layout = ["  0  uniform: u32 zero, which must be 0, then u32 count, the number of elements"]
    for entry in entries:
        for access, buffers in (("read", entry.inputs), ("read_write", entry.outputs)):
            for name, binding, element in buffers:
                held = {MASK: "bool, one byte each", INDEX: "u32"}.get(element, element)
                layout.append(f"{binding:3}  storage, {access}: {name}, {held}")
    names = ", ".join(entry.name for entry in entries)
    usage = (
        f"Entry point: {names}. Dispatch ceil(count / 64) workgroups. Arrays are packed, and "
        "padded to a multiple of 4 bytes. Bindings, in group 0:"
    )
    code = render("entry/exported.wgsl", entries=entries, prefix=prefix)
    return ComputeShader(comment([*notes, usage, "\n".join(layout)]), f"{include.code}\n{code}")


def compute_shader(include: Include, prefix: str) -> ComputeShader:
    """One entry point for each function; a single one is named `main`."""
    entries, bindings = [], itertools.count(1)

    def buffers(stem: str, types: list[Type]) -> list[Buffer]:
        return [Buffer(f"{stem}{k}", next(bindings), element) for k, element in enumerate(types)]

    for functions in include.functions:
        stem = f"{functions.exported.name}_" if len(include.functions) > 1 else ""
        inputs = buffers(f"{stem}input", functions.operand_types)
        outputs = buffers(f"{stem}output", functions.result.types)
        call = functions.call([f"x{k}" for k in range(len(inputs))])
        results = functions.result.parts("result")
        entries.append(EntryPoint(f"{stem}main", inputs, outputs, call, results))
    return _shader(include, entries, prefix, include.header)


def canary_shader(include: Include, prefix: str) -> ComputeShader:
    verdict = Buffer("verdict", 1, INDEX)
    entry = EntryPoint("main", [], [verdict], f"u32({prefix}_canary())", ["result"])
    note = (
        "Run this with count 1. It writes 1 if the hardware module is right on the device, else 0."
    )
    return _shader(include, [entry], prefix, [note])
