"""`gpufma shader`."""

from __future__ import annotations

import pkgutil
import sys
from pathlib import Path
from typing import Literal

import click

from gpufma.algorithms.double_word import DoubleWord
from gpufma.backends.wgpu.codegen.plans import VARIANTS, needs_float64
from gpufma.backends.wgpu.codegen.templates import METAL_STORAGE_BUFFERS
from gpufma.cli import common
from gpufma.core.types import FORMATS, NUMBERS
from gpufma.export import naga, spirv
from gpufma.export.compute import canary_shader, compute_shader
from gpufma.export.include import Include, build
from gpufma.export.signatures import BUILT_IN, DTypes, Function
from gpufma.ir.pairs import PairType

_EXTENSIONS: dict[str, naga.Target] = {
    ".spv": "spirv",
    ".metal": "msl",
    ".msl": "msl",
    ".hlsl": "hlsl",
    ".glsl": "glsl",
    ".comp": "glsl",
}
_WHY_NO_FLOAT64 = {
    "msl": "Metal has none",
    "hlsl": "naga cannot write its bit casts in HLSL",
    "glsl": "naga cannot write its bit casts in GLSL",
}


def _function(name: str) -> Function:
    if ":" in name:
        sys.path.insert(0, "")  # the current folder, as for `python -m`
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"cannot load {name}: {error}") from error
    if name not in BUILT_IN:
        raise ValueError(
            f"unknown function {name!r}; give module:kernel, or one of {', '.join(BUILT_IN)}"
        )
    return BUILT_IN[name]


def _dtype(text: str) -> DTypes:
    def one(name: str) -> str | PairType:
        if name.startswith("dw") and name[2:] in FORMATS:
            return DoubleWord.__class_getitem__(name[2:])
        if name not in (*NUMBERS, "bool", "int"):
            raise ValueError(
                f"unknown dtype {name!r}; use {', '.join(NUMBERS)}, "
                "dwfloat32, dwfloat64, bool or int"
            )
        return name

    names = [one(name.strip()) for name in text.split(",")]
    return names if len(names) > 1 else names[0]


def _require_expressible(include: Include, target: str) -> None:
    if target in _WHY_NO_FLOAT64 and needs_float64(include.plans):
        raise ValueError(
            f"this variant computes in hardware float64, and {_WHY_NO_FLOAT64[target]}; "
            "give --variant emulated, or native for float32"
        )
    if target == "glsl" and len(include.functions) > 1:
        raise click.UsageError("a GLSL shader has one entry point; give one function")
    buffers = sum(len(f.operand_types) + len(f.result.types) for f in include.functions)
    if target == "msl" and buffers > METAL_STORAGE_BUFFERS:
        raise ValueError(
            f"this shader has {buffers} storage buffers, and Metal has slots for "
            f"{METAL_STORAGE_BUFFERS}; give fewer functions for each file"
        )


def _write(files: dict[Path | None, bytes]) -> None:
    for path, content in files.items():
        if path is None:
            click.echo(content, nl=False)
        else:
            with common.replacing(path) as file:
                file.write(content)


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option(
    "--dtype",
    default="float32",
    show_default=True,
    help="One type, or one for each argument, with commas.",
)
@click.option(
    "--variant",
    type=click.Choice(VARIANTS),
    help="Default: emulated, or with --device the fastest that passes.",
)
@click.option("--device", "spec", metavar="SPEC", help="Tailor the shader to this device alone.")
@click.option(
    "--target",
    type=click.Choice(["wgsl", "spirv", "msl", "hlsl", "glsl"]),
    help="Default: by FILE's extension, or wgsl.",
)
@click.option(
    "--compute",
    is_flag=True,
    help="A complete compute shader, as other targets than wgsl always are.",
)
@click.option("--prefix", default="gpufma", show_default=True)
@click.option("-o", "--output", type=common.OUTPUT_PATH, metavar="FILE")
def shader(
    names: tuple[str, ...],
    dtype: str,
    variant: str | None,
    spec: str | None,
    target: naga.Target | Literal["wgsl"] | None,
    compute: bool,
    prefix: str,
    output: Path | None,
) -> None:
    """Write a WGSL include or a complete compute shader.

    NAME is one of gpufma's elementwise functions, or module:kernel. A complete shader that uses
    hardware floats comes with FILE's siblings *.canary.* and *.emulated.*. Given a .spv file in
    place of NAME, this adds NoContraction to it.
    """
    decorating = len(names) == 1 and names[0].endswith(".spv")
    target = target or _EXTENSIONS.get(output.suffix if output else "", "wgsl")
    if output is None and (decorating or target == "spirv"):
        raise click.UsageError("SPIR-V is binary; give -o FILE")
    if decorating:
        _write({output: spirv.add_no_contraction(Path(names[0]).read_bytes())})
        return
    functions, types = [_function(name) for name in names], _dtype(dtype)
    # On Vulkan itself, NoContraction does the barriers' work.
    barriers = (target, variant, spec) != ("spirv", "native", None)
    include = build(functions, types, spec, prefix, variant or "auto", barriers)
    if target == "wgsl" and not compute:
        _write({output: str(include).encode()})
        return
    _require_expressible(include, target)
    shaders = {output: compute_shader(include, prefix)}
    if include.plans and output is not None and not common.is_stream(output):
        shaders[output.with_suffix(f".canary{output.suffix}")] = canary_shader(include, prefix)
        emulated = compute_shader(build(functions, types, prefix=prefix), prefix)
        shaders[output.with_suffix(f".emulated{output.suffix}")] = emulated
    files = {}
    for path, (header, code) in shaders.items():
        translated = code.encode() if target == "wgsl" else naga.translate(code, target)
        if target == "spirv":
            click.echo(f"{path}\n{header}", err=common.is_stdout(output))
        elif target == "glsl":  # #version must come first
            translated = translated.replace(b"\n", f"\n{header}".encode(), 1)
        else:
            translated = f"{header}\n".encode() + translated
        files[path] = translated
    _write(files)
