"""Helpers for tests that need a process, a thread mode or a driver of their own."""

import contextlib
import ctypes
import importlib
import os
import platform
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gpufma
from gpufma.cli import main

ROOT = Path(__file__).parent.parent
NO_DRIVER = {
    "VK_ICD_FILENAMES": os.devnull,
    "VK_DRIVER_FILES": os.devnull,
    "__EGL_VENDOR_LIBRARY_FILENAMES": os.devnull,
}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux")


def spec_of(device):
    return str(gpufma.devices().index(device))


def run_python(code, device=None, timeout=120, **environment):
    """The output of `code` in a new process, in which `device` is the default."""
    if device is not None:
        environment["GPUFMA_DEVICE"] = spec_of(device)
    done = subprocess.run(
        [sys.executable, "-c", "import gpufma\n" + textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def command(line, status=0, **options):
    """The output of `gpufma <line>`."""
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result.output


def normal(dtype, *shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def missing(what):
    """CI's full run installs every tool, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("GPUFMA_TEST_TOOLS") else pytest.skip)(
        f"{what} is not installed"
    )


def optional(module):
    """For the top of a test module."""
    if os.environ.get("GPUFMA_TEST_TOOLS"):
        return importlib.import_module(module)
    return pytest.importorskip(module)


def tool(name):
    return shutil.which(name) or missing(name)


@contextlib.contextmanager
def float_mode(flush=True, upward=False):
    """Sets this thread's SSE control register, as XLA and -ffast-math libraries do."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("sets the floating-point mode through glibc on x86-64")
    libm = ctypes.CDLL("libm.so.6")
    saved, changed = (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    libm.fegetenv(changed)
    changed[7] |= 0x8040 * flush | 0x4000 * upward
    libm.fesetenv(changed)
    try:
        yield
    finally:
        libm.fesetenv(saved)
