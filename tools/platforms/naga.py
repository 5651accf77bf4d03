"""Translates shaders with the naga that wgpu holds, and with the options of wgpu's backends."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from gpufma.export.naga import INSTALL, VERSION, NagaError

from .cache import CACHE, program

# The first of each is the extension by which naga chooses its writer.
MSL = ("metal", "--metal-version", "3.2", "--index-bounds-check-policy", "Restrict")
# wgpu leaves the bounds of buffers to a driver that has robustBufferAccess2.
SPIRV = (
    "spv", "--spirv-version", "1.6",
    "--index-bounds-check-policy", "Restrict", "--buffer-bounds-check-policy", "Unchecked",
)  # fmt: skip
WGSL = ("wgsl",)


def hlsl(shader_model):
    return "hlsl", "--shader-model", shader_model.replace("_", "")


def require():
    """Puts the right naga on PATH. A newer one would hide the faults of wgpu's own."""
    os.environ["PATH"] = f"{CACHE / 'bin'}{os.pathsep}{os.environ['PATH']}"
    remedy = f"run `{INSTALL} --root {CACHE}`"
    naga = program("naga", remedy)
    found = subprocess.check_output([naga, "--version"], text=True).strip()
    if found != VERSION:
        sys.exit(f"{naga} is {found}, and wgpu's is {VERSION}; {remedy}")


def translate(source, target):
    """`source` is WGSL text or SPIR-V bytes."""
    extension, *options = target
    text = isinstance(source, str)
    with tempfile.TemporaryDirectory() as folder:
        given, made = (
            Path(folder, "in.wgsl" if text else "in.spv"),
            Path(folder, f"out.{extension}"),
        )
        given.write_bytes(source.encode() if text else source)
        done = subprocess.run(["naga", *options, given, made], capture_output=True, text=True)
        if done.returncode:
            raise NagaError(f"naga: {done.stderr}")
        return made.read_bytes()
