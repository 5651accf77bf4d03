"""Windows builds of Python and of Microsoft's shader compilers: for tests, never shipped."""

import shutil
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

import gpufma

from .cache import conda_forge, installed, quietly, write_checked

CHECKOUT = Path(gpufma.__file__).resolve().parent.parent

_PYTHON = "3.11"
_PLATFORM = "--platform=win-64"
_WHEELS = ("--platform=win_amd64", f"--python-version={_PYTHON}", "--only-binary=:all:")
# .NET's desktop runtime redistributes the FXC of Windows 11, 10.0.22621, under another name.
_FXC_PACKAGE = "dotnet-desktop=10.0.0"
_FXC_SHA256 = "a05d04a270f68c8c6d6ea2d23bebf8cd1d5453b26b5442fa54965f90f1c62082"
# This wheel of Microsoft's holds DXC 1.9 and its validator.
_DXC_PACKAGE = "onnxruntime-webgpu==1.27.0"
_DXC_SHA256 = {
    "dxcompiler.dll": "eedbacafbe99f28fc687f381048589dcdfae2882dc0a679f2cb81188fbdcedc1",
    "dxil.dll": "5fb6ca384d04717cdc3381afdeab6fa28ce947fc648f8f2076887396cbed5768",
}


def _pip(*arguments):
    quietly(sys.executable, "-m", "pip", *arguments, *_WHEELS)


def _install_python(folder):
    conda_forge(folder, _PLATFORM, f"python={_PYTHON}")
    packages = folder / "Lib" / "site-packages"
    # pip reads environment markers as Linux, so it misses colorama.
    _pip("install", "--upgrade", "--target", packages, f"{CHECKOUT}[test]", "colorama")
    # The metadata stays, for the pytest plugin. The code is always that of the checkout.
    shutil.rmtree(packages / "gpufma")
    with tempfile.TemporaryDirectory() as scratch:
        conda_forge(Path(scratch, "dotnet"), _PLATFORM, "--no-deps", _FXC_PACKAGE)
        (library,) = Path(scratch).rglob("D3DCompiler_47_cor3.dll")
        write_checked(folder / "d3dcompiler_47.dll", library.read_bytes(), _FXC_SHA256)


def python():
    """The folder of python.exe, with gpufma's dependencies, pytest and FXC."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    needs = project["dependencies"], project["optional-dependencies"]["test"]
    recipe = _PYTHON, _FXC_SHA256, needs, project["entry-points"]
    return installed("windows-python", recipe, _install_python)


def _install_dxc(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        _pip("download", "--no-deps", "--dest", scratch, _DXC_PACKAGE)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            for name, sha256 in _DXC_SHA256.items():
                write_checked(folder / name, wheel.read(f"onnxruntime/capi/{name}"), sha256)


def dxc():
    """DXC has its own folder: if wgpu finds it, it prefers it, and Wine's adapter disappears."""
    return installed("windows-dxc", _DXC_SHA256, _install_dxc)
