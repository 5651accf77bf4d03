"""The shader behind indexing, transposing and assignment."""

from __future__ import annotations

from gpufma.codegen.templates import Shader, numbered, render
from gpufma.formats import Type


def copy_shader(element: Type, rank: int) -> Shader:
    parameters = ["count", *numbered("length", rank)]
    for side in ("source", "destination"):
        parameters += [f"{side}_offset", f"{side}_size", *numbered(f"{side}_stride", rank)]
    source = render("entry/copy.wgsl", parameters=parameters, type=element, rank=rank)
    return Shader(source, tuple(parameters), (False, True))
