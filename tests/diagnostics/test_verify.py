"""`gpufma verify`, and the pytest plugin."""

import json

import pytest
from support import NO_DRIVER, command, linux_only, run_python, spec_of

import gpufma
from gpufma.array import call
from gpufma.backends.llvm import checks
from gpufma.backends.llvm.codegen import primitives
from gpufma.backends.llvm.compiler import Compiler
from gpufma.core.caching import SizedCache
from gpufma.diagnostics import sweep
from gpufma.ops import OPERATIONS
from gpufma.ops.arithmetic import FMA
from gpufma.placement.device import HOST

CASES = "3F800001 3F7FFFFE BF800000 A8800000 00\n7F800000 00000000 00000000 FFC00000 10\n"


def test_the_sweep(gpufma_device):
    report = json.loads(
        command(f"verify --device {spec_of(gpufma_device)} --dtype float16 --count 600 --json")
    )
    assert report["passed"] and report["checked"] >= 600 * 66


def test_the_sweep_has_every_operation_in_every_variant(device, variants, fmt):
    checks = list(sweep.checks(device, fmt))
    taken = {name for name, op in OPERATIONS.items() if op.takes(fmt)}
    assert {check.name.split()[0] for check in checks} >= taken - {"convert"} | {"astype"}
    for name in ("fma up", "fma_relu down", "two_sum"):
        assert [check.device for check in checks if check.name == name] == variants(fmt)


def test_the_sweep_finds_a_fault(monkeypatch):
    def unfused(site, a, b, c):
        return (a.floats() * b.floats() + c.floats()).bits()

    monkeypatch.setitem(primitives.PRIMITIVES, FMA, unfused)
    monkeypatch.setattr(checks, "check_map", lambda compiled: None)
    monkeypatch.setattr(HOST._backend, "compiler", Compiler(None))
    monkeypatch.setattr(call, "_calls", SizedCache(1 << 20))
    output = command("verify --device host --dtype float32 --count 2000 --seed 3", 1)
    assert output.startswith("float32 fma ") and ", expected 0x" in output


@pytest.mark.parametrize(
    ("options", "text", "status", "message"),
    [
        ("", CASES, 0, "0 mismatches in 2 results"),
        (
            "",
            "\ufeff" + CASES.lower().replace(" ", "\t").replace("\n", " \r\n\r\n"),
            0,
            "0 mismatches in 2",
        ),
        (
            "",
            CASES.replace("A88", "288"),
            1,
            "line 1: float32 fma nearest_even: 0x3f800001 0x3f7ffffe 0xbf800000 gave 0xa8800000",
        ),
        ("--function f16_add --rounding up", "3C00 0001 3C01 01", 0, "0 mismatches in 1"),
        ("--function f64_to_f16", "3FF0000000000000 3C00 00", 0, "0 mismatches in 1"),
        ("--function f16_lt", "8000 0000 0 00", 0, "0 mismatches in 1"),
        ("", CASES + "3F800001 3F7FFFFE\n", 1, "line 3: expected hex fields"),
        ("", "3C00 0001 3C01 01", 1, "--function"),
        ("--function f80_add", CASES, 1, "unknown function"),
        ("", "\n", 1, "no test case"),
    ],
)
def test_testfloat_text(options, text, status, message):
    assert message in command(f"verify - --device host {options}", status, input=text.encode())


def test_another_encoding_is_named():
    assert "not UTF-8 text" in command("verify - --device host", 1, input=CASES.encode("utf-16"))


SUITE = """
import pytest

def test_any(gpufma_device):
    assert gpufma_device.kind != "host"

@pytest.mark.requires_gpu
def test_gpu(gpufma_device):
    pass

@pytest.mark.requires_native_fma("float32")
def test_native():
    pass
"""


def test_the_plugin_skips_with_the_probes_reason(pytester, gpufma_device):
    pytester.makepyfile(SUITE)
    result = pytester.runpytest(
        "-rs", f"--gpufma-device={spec_of(gpufma_device)}", "--gpufma-require=adapter"
    )
    native = gpufma.probe(gpufma_device).devices[0]["formats"]["float32"]["variant"] == "native"
    passed = 1 + native + (gpufma_device.kind == "gpu")
    result.assert_outcomes(passed=passed, skipped=3 - passed)
    assert ("canary" in str(result.stdout)) != native
    assert ("software renderer" in str(result.stdout)) == (gpufma_device.kind == "software")
    required = pytester.runpytest(
        f"--gpufma-device={spec_of(gpufma_device)}", "--gpufma-require=gpu"
    )
    assert (required.ret == 0) == (gpufma_device.kind == "gpu")


@linux_only
def test_a_run_that_lost_its_adapter_fails(pytester, monkeypatch):
    pytester.makepyfile(SUITE)
    for name, value in (NO_DRIVER | {"GPUFMA_DEVICE": ""}).items():
        monkeypatch.setenv(name, value)
    pytester.runpytest_subprocess().assert_outcomes(skipped=3)
    assert pytester.runpytest_subprocess("--gpufma-require=adapter").ret == 1


def test_loading_the_plugin_imports_nothing_heavy():
    code = """
        import sys, gpufma.interop.pytest_plugin
        print({"numpy", "wgpu", "click"} & set(sys.modules))
    """
    assert run_python(code) == "set()"
