"""A probe's report as tables for people."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any, TypeAlias

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

# An object of the report's JSON. docs/devices.md lists its keys.
Entry: TypeAlias = dict[str, Any]

# Each finding's label, and its words for true and for false. The first word is what IEEE 754 asks.
_ROWS = {
    "fused": ("fma() (TwoProd)", "fused", "split"),
    "fused_constants": ("fma() of constants", "fused", "split"),
    "contracted": ("a*b+c", "as written", "contracted"),
    "two_sum": ("TwoSum, plain", "survives", "destroyed"),
    "two_sum_barrier": ("TwoSum, our barrier", "survives", "destroyed"),
    "subnormal_inputs": ("subnormal inputs", "kept", "flushed"),
    "subnormal_results": ("subnormal results", "kept", "flushed"),
    "signed_zero": ("sign of zero", "kept", "lost"),
    "infinity": ("infinity", "right", "wrong"),
    "nan": ("NaN", "right", "wrong"),
}
_KINDS = {"gpu": "GPU", "software": "software renderer, not a GPU", "host": "this processor"}
_LIMITS = (
    "max-buffer-size",
    "max-storage-buffer-binding-size",
    "max-storage-buffers-per-shader-stage",
)


def _cell(key: str, finding: bool | None) -> Text:
    if finding is None:
        return Text("-", "dim")
    _, good, bad = _ROWS[key]
    return Text(good, "green") if finding != (key == "contracted") else Text(bad, "yellow")


def _table(formats: dict[str, Entry]) -> Table:
    table = Table("the driver's own", *formats, box=box.SIMPLE_HEAD, pad_edge=False)
    found = list(formats.values())
    for key, (label, _, _) in _ROWS.items():
        table.add_row(label, *(_cell(key, entry[key]) for entry in found))
    table.add_row("rounding", *(entry["rounding"] or "-" for entry in found), end_section=True)
    table.add_row("gpufma uses", *(entry["variant"] or "nothing" for entry in found), style="bold")
    return table


def _integers(widths: dict[str, dict[str, str]]) -> Iterator[Text]:
    for width, findings in widths.items():
        wrong = {text: found for text, found in findings.items() if found != "right"}
        yield Text(
            f"{width} builtins and operators: {len(findings) - len(wrong)} of {len(findings)} "
            "are right on their edge values"
        )
        yield from (Text(f"  {text} {found}", "red") for text, found in wrong.items())


def _host(device: Entry) -> Iterator[Text]:
    if found := device["processor"]:
        yield Text(f"processor: {found['name']}, with {', '.join(found['features'])}")
        yield Text(
            f"gpufma uses LLVM {found['llvm']}, {found['vector_bits']}-bit vectors, "
            f"{'the' if found['fma'] else 'no'} fma instruction and {found['threads']} threads"
        )
    for name, entry in device["formats"].items():
        yield Text(f"{name}: {entry['variant']}; {entry['reason']}")


def _device(device: Entry) -> Iterator[RenderableType]:
    yield Text(device["name"], "bold")
    yield Text(
        ", ".join(filter(None, (device["backend"], device["driver"], _KINDS[device["kind"]])))
    )
    if device["kind"] == "host":
        yield from _host(device)
        return
    if device["formats"]:
        yield _table(device["formats"])
    for name, entry in device["formats"].items():
        yield Text(f"{name}: {entry['reason']}")
    if "integers" in device:
        yield from _integers(device["integers"])
    if "error" in device:
        yield Text(f"This adapter failed: {device['error']}", "red")
    else:
        fault = f"; a shader with u64 {device['u64_fault']}" if device["u64_fault"] else ""
        yield Text(f"loads and stores: {device['loads']}{fault}")
        limit = device["loop_limit"]
        cut = (
            f"cut short after {limit:,} iterations, so gpufma splits them" if limit else "complete"
        )
        yield Text(f"long loops: {cut}")
        yield Text(f"SPIR-V NoContraction: {device['no_contraction']['summary']}")
    features = [
        name for name in ("shader-f16", "shader-f64", "shader-int64") if name in device["features"]
    ]
    yield Text(f"features: {', '.join(features) or 'no f16, f64 or int64'}", "dim")
    yield Text(
        "limits: " + ", ".join(f"{name} {device['limits'][name]}" for name in _LIMITS), "dim"
    )


def show(report: Entry, console: Console) -> None:
    for device in report["devices"]:
        for part in _device(device):
            console.print(part)
        console.print()
    if report["advice"]:
        console.print(Text(report["advice"], "yellow"), soft_wrap=True)
    console.print(
        Text(", ".join(f"{name} {value}" for name, value in report["system"].items()), "dim")
    )


def as_text(report: Entry) -> str:
    text = io.StringIO()
    show(report, Console(file=text, width=100))
    return text.getvalue()
