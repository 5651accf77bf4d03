"""Runs gpufma on wgpu's DX12 backend, with Windows Python and Microsoft's FXC, under Wine.

This checks naga's HLSL, FXC, and gpufma's use of Windows. Wine hands the compiled shaders to
lavapipe, so it says nothing about a Windows driver or a GPU.
"""

import json
import subprocess
from pathlib import Path

from . import faults, windows, wine
from .verdict import conclude

_TESTS = (
    "tests/cli/test_cli.py",
    "tests/diagnostics/test_verify.py",
    "tests/backends/llvm/test_code.py",
)


def _probe():
    line = ("-m", "gpufma", "probe", "--json", "--device=d3d12")
    done = wine.python(*line, stdout=subprocess.PIPE)
    if done.returncode:
        yield f"gpufma probe exits with {done.returncode}"
        return
    (device,) = json.loads(done.stdout)["devices"]
    variants = {name: entry["variant"] for name, entry in device["formats"].items()}
    print(f"the probe, on {device['backend']}: {variants}", flush=True)
    if "error" in device:
        yield f"the probe reports {device['error']}"
    # gpufma would fall back in silence if FXC refused the shaders that use hardware floats.
    for name in ("float16", "bfloat16"):
        if variants.get(name) != "widened":
            yield f"{name} is not widened: {device['formats'].get(name)}"


def _verify():
    script = Path(faults.__file__)
    for options in (["--device=d3d12"], ["--device=host", "--count=2000"]):
        if wine.python(wine.path(script), "verify", *options, folders=[script.parent]).returncode:
            yield f"gpufma verify {options[0]} fails, or gives up on some code"


def _tests():
    files = [wine.path(windows.CHECKOUT / name) for name in _TESTS]
    options = ("-q", "-pno:cacheprovider", "--gpufma-device=d3d12", "--gpufma-require=adapter")
    if wine.python("-m", "pytest", *options, *files).returncode:
        yield "the tests of the command line or of the host fail"


def main():
    summary = "the probe, verify, the command line and the host; Wine's GeForce is really lavapipe"
    conclude("dx12", summary, [*_probe(), *_verify(), *_tests()])


if __name__ == "__main__":
    main()
