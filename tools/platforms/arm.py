"""Runs `gpufma verify` and the host's tests on 64-bit ARM Linux, under qemu."""

import os
import shutil
import subprocess
import sys
import tomllib
from unittest import mock

from .cache import conda_forge, installed, program, quietly
from .verdict import conclude
from .windows import CHECKOUT

_PYTHON = "3.11"
_WHEELS = (
    *(f"--platform=manylinux{age}_aarch64" for age in ("2014", "_2_28")),
    f"--python-version={_PYTHON}",
    "--only-binary=:all:",
)
_TESTS = "tests/backends/llvm/test_code.py"


def _install(folder):
    with mock.patch.dict(os.environ, CONDA_OVERRIDE_GLIBC="2.36"):
        conda_forge(folder, "--platform=linux-aarch64", f"python={_PYTHON}")
    packages = folder / "lib" / f"python{_PYTHON}" / "site-packages"
    pip = (sys.executable, "-m", "pip", "install", "--upgrade", "--target", packages)
    quietly(*pip, f"{CHECKOUT}[test]", *_WHEELS)
    # The metadata stays, for the pytest plugin. The code is always that of the checkout.
    shutil.rmtree(packages / "gpufma")


def python(*arguments):
    """As `subprocess.run`, for ARM's Python on the checkout."""
    remedy = "install qemu-user, libc6-arm64-cross and libstdc++6-arm64-cross with apt-get"
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    recipe = _PYTHON, project["dependencies"], project["optional-dependencies"]["test"]
    folder = installed("arm-python", recipe, _install)
    qemu = program("qemu-aarch64", remedy), "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu"
    command = [*qemu, folder / "bin" / "python", *arguments]
    return subprocess.run(command, cwd=CHECKOUT, env=os.environ | {"PYTHONPATH": str(CHECKOUT)})


def main():
    commands = {
        "gpufma verify fails, or gives up on machine code": (
            *("-m", "tools.platforms.faults", "verify", "--device=host", "--count=500"),
        ),
        "the host's tests fail": (
            *("-m", "pytest", "-q", "-pno:cacheprovider", "--gpufma-device=host", _TESTS),
        ),
    }
    failures = [failure for failure, line in commands.items() if python(*line).returncode]
    conclude("arm", "verify and the tests of the machine code, under qemu", failures)


if __name__ == "__main__":
    main()
