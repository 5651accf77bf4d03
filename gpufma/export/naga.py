"""Translates WGSL with naga-cli."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Literal

from gpufma.export.spirv import add_no_contraction

Target = Literal["spirv", "msl", "hlsl", "glsl"]

# The release series of the naga inside wgpu.
VERSION = "29.0.4"
INSTALL = f"cargo install naga-cli --version {VERSION} --locked"

_TARGETS: dict[Target, tuple[str, list[str]]] = {
    "spirv": ("spv", []),
    "msl": ("metal", ["--metal-version", "2.3"]),
    "hlsl": ("hlsl", ["--shader-model", "51"]),
    "glsl": ("comp", ["--profile", "core450"]),
}


class NagaError(RuntimeError):
    """naga is missing, or refused a shader."""


def translate(source: str, target: Target) -> bytes:
    """A complete WGSL shader in another language. SPIR-V comes with `NoContraction`."""
    naga = shutil.which("naga")
    if naga is None:
        raise NagaError(
            f"the {target} target needs naga, which is not on PATH; install it with `{INSTALL}`"
        )
    extension, options = _TARGETS[target]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shader.wgsl").write_text(source, encoding="utf-8")
        output = Path(folder, f"shader.{extension}")
        command = [naga, *options, "shader.wgsl", output.name]
        done = subprocess.run(
            command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace"
        )
        if done.returncode != 0 or not output.exists():
            raise NagaError(
                f"naga could not write {target}:\n{(done.stderr or done.stdout).strip()}\n"
                f"The version that matches wgpu comes with `{INSTALL}`."
            )
        translated = output.read_bytes()
    if target == "msl":
        return _with_metal_bindings(translated.decode(), source).encode()
    return add_no_contraction(translated) if target == "spirv" else translated


def _with_metal_bindings(metal: str, source: str) -> str:
    """naga-cli leaves placeholders. Buffers get their WGSL binding, and naga's sizes the next."""
    slots = {name: int(k) for k, name in re.findall(r"@binding\((\d+)\) var<[^>]*> (\w+)", source)}

    def bind(match: re.Match[str]) -> str:
        return f"{match[1]} [[buffer({slots.get(match[1].rstrip('_'), len(slots))})]]"

    return re.sub(r"(\w+) \[\[user\(fake0\)\]\]", bind, metal)
