"""The switch between variants, on real drivers."""

import functools
import json
import re

import numpy as np
import oracle
import pytest
from support import normal

import gpufma
from gpufma.backends.wgpu import compiler
from gpufma.backends.wgpu.checks import canaries
from gpufma.backends.wgpu.codegen import library
from gpufma.backends.wgpu.codegen.plans import Plan
from gpufma.core.types import FLOAT16, FLOAT32
from gpufma.diagnostics import driver
from gpufma.placement.device import _on_adapter, wgpu_backend
from gpufma.testing import assert_same_bits


def mesa_version(device):
    found = re.search(r"Mesa (\d+)\.(\d+)", device.driver)
    return tuple(map(int, found.groups())) if found and device.kind == "software" else None


def unused(device, variant):
    """The same adapter, with nothing compiled for it yet."""
    return _on_adapter.__wrapped__(wgpu_backend(device).adapter, variant)


def test_the_report(gpufma_device):
    report = gpufma.probe(gpufma_device)
    (entry,) = json.loads(json.dumps(report.to_dict()))["devices"]
    assert (entry["name"], entry["backend"]) == (gpufma_device.name, gpufma_device.backend)
    assert "error" not in entry and entry["limits"]["max-buffer-size"] > 0
    assert entry["formats"]["bfloat16"]["fused"] is None
    assert entry["formats"]["float32"]["two_sum_barrier"] is True
    assert (entry["formats"]["float64"]["fused"] is None) == ("shader-f64" not in entry["features"])
    assert ("software renderer" in str(report)) == (gpufma_device.kind == "software")


def test_known_drivers(gpufma_device):
    version = mesa_version(gpufma_device)
    if not version and "SwiftShader" not in gpufma_device.name:
        pytest.skip("this driver's behaviour is not on record")
    (entry,) = gpufma.probe(gpufma_device).to_dict()["devices"]
    single, double = entry["formats"]["float32"], entry["formats"]["float64"]
    flushes = not single["subnormals"]
    assert entry["formats"]["bfloat16"]["variant"] == "widened"
    assert entry["formats"]["bfloat16"]["guards"] == ["subnormals"] * flushes
    if version and version >= (26, 2):
        for found in (single, double) if gpufma_device.backend == "Vulkan" else (single,):
            assert (found["fused"], found["variant"]) == (True, "native")
            assert version > (26, 2) or (found["subnormals"], found["guards"]) == (
                False,
                ["subnormals"],
            )
        return
    assert (single["fused"], double["variant"]) == (False, "emulated")
    assert single["variant"] == ("widened" if "shader-f64" in entry["features"] else "emulated")
    assert single["two_sum"] == (version is None)
    if version == (22, 3):
        assert (single["subnormals"], entry["loop_limit"]) == (True, 65535)
    with pytest.raises(RuntimeError, match="TwoProd"):
        gpufma.fma(np.float32(1), 1, 1, device=gpufma.get_device(gpufma_device, variant="native"))


@pytest.fixture
def sabotage(monkeypatch):
    """Rewrites each shader that is generated from now on, as a faulty compiler would."""

    def replace(old, new):
        link = library.link
        monkeypatch.setattr(library, "link", lambda *a, **k: link(*a, **k).replace(old, new))

    return replace


@pytest.mark.parametrize("scalar", [False, True])
def test_a_kernel_that_fails_its_check_drops_a_variant(gpufma_device, sabotage, scalar):
    fresh = unused(gpufma_device, "auto")
    assert wgpu_backend(fresh).compiler.plan(FLOAT16).variant == "widened"
    sabotage("let inexact = above", "let inexact = false & above; let unused = above")
    a, b, c = oracle.hard(FLOAT16)
    if scalar:
        sabotage("f16_mirrored(c, mode)", "f16_mirrored(c & 0xfffeu, mode)")
        c = c[0]
    assert_same_bits(gpufma.fma(a, b, c, device=fresh), oracle.compute("fma", a, b, c))
    assert "widened" not in gpufma.kernel(lambda *x: gpufma.fma(*x)).wgsl(a, b, c, device=fresh)


def test_healthy_kernels_keep_their_variant(gpufma_device, fmt):
    variant = wgpu_backend(gpufma_device).compiler.plan(fmt).variant
    x = normal(fmt.dtype, 3, 4)
    looping = gpufma.kernel(lambda x, y, n: gpufma.loop(n, lambda i, s: gpufma.fma(s, y, 0.5), x))
    for n in (2, 100_000):
        assert f"{fmt.suffix}_{variant}_fma" in looping.wgsl(x, x[0], n, device=gpufma_device)
    for mode in oracle.MODES if variant == "widened" else ():
        directed = gpufma.kernel(functools.partial(gpufma.fma, rounding=mode))
        assert "widened_fma" in directed.wgsl(*x, device=gpufma_device)


@pytest.mark.parametrize(
    ("guard", "flaw"),
    [
        ("zero_sign", "select(rounded, 0u, f16_class(rounded) == 0u)"),
        ("specials", "select(rounded, 0x7bffu, f16_class(rounded) >= f16_infinity)"),
        ("subnormals", "select(rounded, rounded & f16_sign, f16_class(rounded) < 0x400u)"),
    ],
)
def test_each_flaw_gets_its_guard(gpufma_device, sabotage, monkeypatch, guard, flaw):
    sabotage("f16_opaque(f16_narrow(odd))", flaw.replace("rounded", "f16_opaque(f16_narrow(odd))"))
    monkeypatch.setattr(compiler, "verdict", canaries.judge)
    fresh = unused(gpufma_device, "widened")
    assert guard in wgpu_backend(fresh).compiler.plan(FLOAT16).guards
    operands = np.repeat(oracle.hard(FLOAT16), 8, axis=1)
    assert_same_bits(
        gpufma.fma(*operands, device=fresh)[::8], oracle.expected("fma", FLOAT16, "nearest_even")
    )
    assert "widened" in gpufma.kernel(lambda *x: gpufma.fma(*x)).wgsl(*operands, device=fresh)


def test_subnormals_need_the_guard_where_the_driver_flushes(gpufma_device):
    plan = wgpu_backend(gpufma_device).compiler.plan(FLOAT32)
    if "subnormals" not in plan.guards:
        pytest.skip("float32 is not guarded on this driver")
    assert "subnormals" in canaries._failures(
        wgpu_backend(gpufma_device).context, FLOAT32, Plan(plan.variant)
    )


def test_flagged_elements_are_scaled_where_flushing_is_the_one_flaw(gpufma_device, fmt):
    plan = wgpu_backend(gpufma_device).compiler.plan(fmt)
    shader = gpufma.kernel(lambda x: gpufma.fma(x, x, x)).wgsl(
        normal(fmt.dtype, 9), device=gpufma_device
    )
    assert ("scaled_fma" in shader) == (plan == Plan("native", frozenset({"subnormals"})))


def test_the_probe_goes_on_when_an_adapter_fails(gpufma_device, monkeypatch):
    def lost(context, fmt):
        raise RuntimeError("device lost")

    monkeypatch.setattr(driver, "findings", lost)
    report = gpufma.probe([gpufma_device, gpufma.get_device("host")])
    assert [entry.get("error") for entry in report.devices] == ["RuntimeError: device lost", None]
    assert "device lost" in str(report)


@pytest.mark.requires_gpu
def test_a_real_gpu_computes_float32_in_hardware(gpufma_device):
    (entry,) = gpufma.probe(gpufma_device).to_dict()["devices"]
    single = entry["formats"]["float32"]
    assert (single["variant"] == "native") == (
        single["fused"] and single["rounding"] == "nearest_even"
    )
