"""What users and their editors see of the public names."""

import re
import subprocess
import sys

import pytest
from support import ROOT, optional

import gpufma

MANUAL = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize(
    "make",
    [
        lambda: gpufma,
        lambda: gpufma.zeros(1, device="host"),
        lambda: gpufma.get_device("host"),
        lambda: gpufma.kernel(abs),
        lambda: gpufma.DoubleWord(1.0),
    ],
    ids=["gpufma", "Array", "Device", "Kernel", "DoubleWord"],
)
def test_every_public_name_is_in_the_manual(make):
    names = [name for name in dir(make()) if not name.startswith("_")]
    assert len(names) >= 3
    assert [name for name in names if not re.search(rf"[`.]{name}\b", MANUAL)] == []


PROGRAM = """
from typing import Any, assert_type

import numpy as np
import numpy.typing as npt

import gpufma
from gpufma import Array, Kernel

x = np.ones(3)
a = gpufma.asarray(x)
assert_type(a, Array)
assert_type(gpufma.fma(a, 2.0, x), Array)
assert_type(gpufma.fma(1, 2.0, a, rounding="up"), Array)
assert_type(gpufma.fma([1.0], 2.0, 3), npt.NDArray[Any])
assert_type(gpufma.sqrt(a), Array)
assert_type(gpufma.add(1.0, 2.0, out=a), Array)
assert_type(gpufma.two_sum(a, 1.0), tuple[Array, Array])
assert_type(gpufma.sum(a, axis=0), Array)
assert_type(gpufma.dot([1.0], a), Array)
assert_type(gpufma.astype(a, "float32"), Array)
assert_type(gpufma.polyval([1.0, 2.0], a), Array)
assert_type((a * 2 - a[1:].T) @ a, Array)
assert_type(gpufma.kernel(lambda x: x), Kernel)
gpufma.fma(a, a, a, rounding="sideways")  # type: ignore[call-overload]
gpufma.floor(a, rounding="up")  # type: ignore[call-overload]
gpufma.add(a)  # type: ignore[call-overload]
"""


def test_a_type_checker_knows_what_each_call_gives(tmp_path):
    optional("mypy")
    (tmp_path / "user.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", str(tmp_path / "user.py")]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
