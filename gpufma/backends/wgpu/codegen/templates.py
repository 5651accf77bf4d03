"""Finds and renders the shader templates."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2

from gpufma.core.rounding import Rounding
from gpufma.core.types import FORMATS, Type

WORKGROUP_SIZE = 256
# Of Metal's 31 slots, the parameters take one and naga's array sizes another.
METAL_STORAGE_BUFFERS = 29

_package = Path(__file__).parents[3]
# A wheel holds the shaders inside the package, a checkout beside it.
SHADERS = _package / "shaders" if (_package / "shaders").is_dir() else _package.parent / "shaders"


class Binding(NamedTuple):
    name: str
    element: str
    writable: bool = False


class Shader(NamedTuple):
    """A compute shader: u32 parameters in a uniform at binding 0, storage buffers, the status."""

    source: str  # WGSL
    parameters: tuple[str, ...]
    writable: tuple[bool, ...]
    counted: bool = True  # whether each dispatch adds 1 to the status word
    spirv: bytes = b""  # if there is any, it is compiled in place of the source


def written(name: str, element: Type) -> Binding:
    """For single elements. Invocations share words where those are narrower."""
    return Binding(name, "atomic<u32>" if element.itemsize < 4 else "u32", True)


def integer_type(width: int) -> str:
    return "u32" if width <= 32 else f"vec{width // 32}<u32>"


def bits_type(element: Type) -> str:
    return integer_type(32 * element.words)


def literal(bits: int, element: Type) -> str:
    if element.words == 1:
        return f"{bits:#x}u"
    return f"vec2({bits & 0xFFFFFFFF:#x}u, {bits >> 32:#x}u)"


def numbered(name: str, count: int) -> list[str]:
    return [f"{name}{k}" for k in range(count)]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(SHADERS),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,
    )
    environment.filters["hex"] = "{:#x}u".format
    environment.globals.update(
        bits_type=bits_type,
        integer_type=integer_type,
        formats=FORMATS.values(),
        roundings=Rounding,
        workgroup_size=WORKGROUP_SIZE,
    )
    return environment


def render(template: str, /, **context: object) -> str:
    return _environment().get_template(template).render(context)
