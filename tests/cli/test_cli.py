"""`gpufma fma` and `gpufma probe`."""

import json
import os
import shlex
import subprocess
import sys

import numpy as np
import oracle
import pytest
from click.testing import CliRunner
from support import command, linux_only, normal, spec_of

from gpufma.array import operations
from gpufma.cli import fma as fma_command
from gpufma.cli import main
from gpufma.testing import assert_same_bits

pytestmark = pytest.mark.usefixtures("in_a_folder")


def test_numbers(device):
    fused, unfused, where = command(
        f"fma 0.1 10 -1 --dtype float32 --device {spec_of(device)}"
    ).splitlines()
    assert fused.split() == ["fused", "1.4901161e-08", "0x1p-26", "0x32800000"]
    assert unfused.split()[:2] == ["unfused", "0.0"] and device.name in where


@pytest.mark.parametrize(
    ("operands", "bits"),
    [
        ("-0x1.8p-1 -2 -1e0", "0x3fe0000000000000"),
        ("-inf 1 1", "0xfff0000000000000"),
        ("nan 1 1 --dtype bfloat16", "0x7fc0"),
        ("-0 1 -0.0e5 --dtype float16", "0x8000"),
        ("1 1 0x1p-60 --rounding up", "0x3ff0000000000001"),
        ("1.00000005960464477539062500001 1 0 --dtype float32", "0x3f800001"),
    ],
)
def test_number_forms(operands, bits):
    assert command(f"fma {operands} --device host").split()[3] == bits


def test_files_stream(device, monkeypatch):
    monkeypatch.setattr(fma_command, "_CHUNK", 100)
    a, b = np.asfortranarray(normal(">f4", 33, 21)), normal("f2", 21)
    np.save("a.npy", a)
    np.save("b.npy", b)
    command(f"fma a.npy b.npy -1.5 -o a.npy --device {spec_of(device)}")
    assert_same_bits(np.load("a.npy"), oracle.compute("fma", a.astype("f4"), b, np.float32(-1.5)))


def test_bfloat16_and_integer_files():
    np.save("x.npy", np.arange(3).astype("bfloat16"))
    np.save("n.npy", np.arange(3))
    assert "--dtype bfloat16" in command("fma x.npy 1 1", 1)
    assert "give --dtype" in command("fma n.npy 1 1", 1)
    command("fma x.npy n.npy 1 --dtype bfloat16 -o y.npy --device host")
    assert np.load("y.npy").view("bfloat16").tolist() == [1, 2, 5]
    assert "[1. 2. 3.]" in command("fma n.npy 1 1 --dtype float32 --device host")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fma 1 2", "three operands"),
        ("fma 1 2 3 --dtyp float32", "--dtyp"),
        ("fma 1 2 x.npy", "neither a number nor"),
        ("fma 1 2 cut.npy", "its last 8 bytes are missing"),
        ("fma 1 2 1e999999999999", "becomes infinity"),
        ("fma 1 2 1e-9 --dtype float16", "becomes 0"),
        ("fma 1 2 3 --device nothing", "no device matches"),
        ("fma 1 2 3 -o nowhere/x.npy --device host", "no folder"),
    ],
)
def test_errors(line, message, tmp_path):
    np.save("cut.npy", np.ones(100))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-8])
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code != 0 and message in result.output


def test_a_failure_leaves_the_output_as_it_was(tmp_path, monkeypatch):
    def failing(*args, **options):
        raise MemoryError("out of memory")

    np.save("x.npy", np.ones(3))
    monkeypatch.setattr(operations, "fma", failing)
    assert "out of memory" in command("fma x.npy 2 3 -o x.npy", 1)
    assert np.load("x.npy").tolist() == [1, 1, 1] and len(list(tmp_path.iterdir())) == 1


def test_a_name_that_a_pipe_cannot_encode():
    np.save("日本.npy", np.ones(3))
    line = [sys.executable, *shlex.split("-m gpufma fma 日本.npy 2 3 -o 日本.npy --device host")]
    output = subprocess.check_output(line, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert output.startswith(rb"wrote \u65e5\u672c.npy")
    assert np.load("日本.npy").tolist() == [5, 5, 5]


def test_probe(gpufma_device):
    assert "TwoProd" in command(f"probe --device {spec_of(gpufma_device)}")
    listed = json.loads(command("probe --all --json"))["devices"]
    assert (gpufma_device.name, gpufma_device.backend) in [
        (d["name"], d["backend"]) for d in listed
    ]


@linux_only
def test_standard_output_holds_the_file_alone(tmp_path):
    np.save("x.npy", np.ones(3))
    line = [sys.executable, *shlex.split("-m gpufma fma x.npy 2 3 -o /dev/stdout --device host")]
    with open("redirected.npy", "wb") as file:
        subprocess.run(line, stdout=file, check=True)
    piped = subprocess.run(line, capture_output=True, check=True)
    assert piped.stdout == (tmp_path / "redirected.npy").read_bytes() and b"wrote" in piped.stderr
    assert piped.stdout.endswith(np.full(3, 5.0).tobytes())
    assert np.load("redirected.npy").tolist() == [5, 5, 5]
