"""Complete compute shaders around an include, for programs that bring no WGSL of their own."""

from __future__ import annotations

from typing import Any, NamedTuple

from gpufma.backends.wgpu.codegen.templates import render
from gpufma.core.types import INDEX, MASK, Type
from gpufma.export.include import Include, comment


class Array(NamedTuple):
    name: str
    binding: int
    type: Type
    writable: bool


class ComputeShader(NamedTuple):
    header: str  # comments, the binding layout among them
    code: str


def _shader(
    include: Include, entries: list[dict[str, Any]], prefix: str, notes: list[str]
) -> ComputeShader:
    layout = ["  0  uniform: u32 zero, which must be 0, then u32 count, the number of elements"]
    for entry in entries:
        for array in entry["arrays"]:
            element = {MASK: "bool, one byte each", INDEX: "u32"}.get(array.type, array.type)
            access = "read_write" if array.writable else "read"
            layout.append(f"{array.binding:3}  storage, {access}: {array.name}, {element}")
    names = ", ".join(entry["name"] for entry in entries)
    usage = (
        f"Entry point: {names}. Dispatch ceil(count / 64) workgroups. Arrays are packed, and "
        "padded to a multiple of 4 bytes. Bindings, in group 0:"
    )
    code = render("entry/exported.wgsl", entries=entries, prefix=prefix)
    return ComputeShader(comment([*notes, usage, "\n".join(layout)]), f"{include.code}\n{code}")


def compute_shader(include: Include, prefix: str) -> ComputeShader:
    """One entry point for each function; a single one is named `main`."""
    entries: list[dict[str, Any]] = []
    binding = 1
    for functions in include.functions:
        several = len(include.functions) > 1
        stem = f"{functions.exported.name}_" * several
        inputs = functions.operand_types
        arrays = []
        for kind, types in (("input", inputs), ("output", functions.result.types)):
            for k, element in enumerate(types):
                arrays.append(Array(f"{stem}{kind}{k}", binding, element, kind == "output"))
                binding += 1
        entries.append(
            {
                "name": f"{stem}main",
                "arrays": arrays,
                "call": functions.call([f"x{k}" for k in range(len(inputs))]),
                "results": functions.result.parts("result"),
            }
        )
    return _shader(include, entries, prefix, include.header)


def canary_shader(include: Include, prefix: str) -> ComputeShader:
    arrays = [Array("verdict", 1, INDEX, True)]
    entry = {
        "name": "main",
        "arrays": arrays,
        "call": f"u32({prefix}_canary())",
        "results": ["result"],
    }
    note = (
        "Run this with count 1. It writes 1 if the hardware module is right on the device, else 0."
    )
    return _shader(include, [entry], prefix, [note])
