"""A driver that miscompiles, drops work, runs out of memory or dies gives a clear error."""

import itertools
import math
import pickle
import re
import threading

import numpy as np
import pytest
import wgpu
from support import normal
from wgpu.backends.wgpu_native import GPUCommandEncoder, GPUComputePassEncoder

import gpufma
from gpufma.array import call, reducing
from gpufma.backends.wgpu.checks import integers
from gpufma.backends.wgpu.runtime import staging
from gpufma.backends.wgpu.runtime.adapters import Adapter
from gpufma.core.caching import SizedCache
from gpufma.core.types import FLOAT16
from gpufma.placement import routing
from gpufma.placement.device import HOST, on_adapter, wgpu_backend
from gpufma.testing import assert_same_bits

A, B = normal("f4", 2, 5000)
CALLS = {
    "divide": lambda d: gpufma.divide(A, B, device=d),
    "emulated fma": lambda d: gpufma.fma(A, B, A, device=gpufma.get_device(d, variant="emulated")),
    "sums of rows": lambda d: gpufma.sum(A.reshape(-1, 8), axis=1, device=d),
    "long sum": lambda d: gpufma.sum(A, device=d),
    "max": lambda d: gpufma.max(A, device=d),
    "cumsum": lambda d: gpufma.cumsum(A, device=d),
    "segments": lambda d: gpufma.sum(A, segments=[0, 512, 2000], device=d),
    "bincount": lambda d: gpufma.bincount((B > 0).astype("i4"), A, device=d),
    "take": lambda d: gpufma.take(A, [7, -1], device=d),
    "indexing": lambda d: np.asarray(gpufma.asarray(A.reshape(50, 100), device=d).T.copy()),
}


@pytest.fixture
def own(gpufma_device):
    """The adapter, opened once more, so that a test may ruin it."""
    if gpufma_device.backend == "OpenGL":
        pytest.skip("OpenGL has one context for all devices")
    device = on_adapter(Adapter(wgpu_backend(gpufma_device).adapter._raw), "auto")
    device.synchronize()
    return device


@pytest.fixture
def miscompile(own, monkeypatch):
    """Rewrites each shader on its way to the driver."""

    def rewrite(pattern, replacement, extra=""):
        create = own.wgpu_device.create_shader_module

        def wrong(*, code):
            if isinstance(code, str):
                code = re.sub(pattern, replacement, code) + extra
            return create(code=code)

        monkeypatch.setattr(own.wgpu_device, "create_shader_module", wrong)

    return rewrite


@pytest.fixture
def by_default(own, monkeypatch):
    """Sends every NumPy call that names no device to `own` first."""
    monkeypatch.delenv("GPUFMA_DEVICE", raising=False)
    for module in ("selection", "device"):
        monkeypatch.setattr(f"gpufma.placement.{module}.all_devices", lambda _: [own, HOST])
    monkeypatch.setattr(routing, "_FEW_STEPS", 0)
    monkeypatch.setattr(routing, "_is_gpus_turn", lambda *_: True)
    monkeypatch.setattr(routing, "_best_gpu", lambda: own)
    for module, name in [(call, "_calls"), (reducing, "_reductions")]:
        monkeypatch.setattr(module, name, SizedCache(1 << 20))


# No canary has these faults, so each shader's own check must find them.
@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        ("divide", r"u32\(!exact\)", "0u"),
        ("emulated fma", r"\+ odd, nearest", "+ 1u, nearest"),
        ("sums of rows", r"u32\(sticky != 0\)|min\(head.x, 1u\)", "0u"),
        ("long sum", r"& 0xffffu\)\);", "& 0xfffeu));"),
        (
            "long sum",
            r"totals\[carried \+ u32\(k\)\] = digits\[k\]",
            "totals[carried + u32(k)] = 0",
        ),
        ("max", r"k \+ \du < length", "true"),
        ("cumsum", r"fill = total >> 16u;", "fill = 0;"),
        ("cumsum", r"flags = select\(0u, u32\(totals", "flags = select(1u, u32(totals"),
        ("segments", r"run.begin > first", "run.begin >= first"),
        ("bincount", r"counts\[counter\] \+ ranks\[term\]", "counts[counter]"),
        ("take", r"atomicOr\(&status.signals, signal ", "atomicOr(&status.signals, 0u "),
        ("indexing", r"at1 \* params.in0_stride1", "at1"),
    ],
)
def test_a_miscompiled_shader_is_never_used(
    own, miscompile, by_default, name, pattern, replacement
):
    miscompile(pattern, replacement)
    with pytest.raises(RuntimeError, match=r"gave 0x\w+ in place of 0x.*gpufma probe --all --json"):
        CALLS[name](own)
    if name not in ("indexing", "emulated fma"):
        assert_same_bits(CALLS[name](None), CALLS[name]("host"))


WRONG_FOR_ALL_ONES = (
    r"countLeadingZeros\(",
    "faulty(",
    "fn faulty(x: u32) -> u32 { return select(countLeadingZeros(x), 32u, x == 0xffffffffu); }",
)


def test_a_builtin_that_is_wrong_for_one_value(own, miscompile):
    miscompile(*WRONG_FOR_ALL_ONES)
    with pytest.raises(RuntimeError, match=r"countLeadingZeros.* for 0xffffffff"):
        CALLS["divide"](own)
    assert_same_bits(gpufma.less(A, B, device=own), A < B)
    report = gpufma.probe(own)
    wrong = [
        text for text, found in report.devices[0]["integers"]["u32"].items() if found != "right"
    ]
    assert wrong == ["countLeadingZeros(x)"] and "countLeadingZeros(x) gave" in str(report)
    assert report.devices[0]["formats"]["float32"]["variant"] in (None, "native", "widened")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_just_below_a_power_of_two_are_checked(own, miscompile, monkeypatch, dtype):
    miscompile(*WRONG_FOR_ALL_ONES)
    monkeypatch.setattr(integers, "check", lambda context, source: None)
    with pytest.raises(RuntimeError, match="no shader for this reduction"):
        gpufma.sum(np.ones((2, 8), dtype), axis=1, device=own)


def test_sums_just_below_a_power_of_two(device):
    rows = np.random.default_rng(0).random((2000, 8))
    rows /= rows.sum(axis=1, keepdims=True)
    assert_same_bits(gpufma.sum(rows, axis=1, device=device), [math.fsum(row) for row in rows])
    assert gpufma.sum([1.0, -1e-12], device=device) == 1.0 - 1e-12


def test_a_refused_u64_shader_costs_no_variant(own, miscompile):
    if "shader-int64" not in wgpu_backend(own).adapter.features:
        pytest.skip("this adapter has no u64")
    miscompile(r"fn doublewords_of", "refused fn doublewords_of")
    halves = A.astype("f2")
    assert_same_bits(gpufma.add(halves, 1, device=own), halves + 1)
    assert "widened" in gpufma.kernel(lambda x: x + 1).wgsl(halves, device=own)
    (entry,) = gpufma.probe(own).devices
    assert (entry["loads"], entry["formats"]["float16"]["variant"]) == ("u32", "widened")
    assert "does not compile" in entry["u64_fault"]


def test_the_probe_names_the_variant_that_runs(own, miscompile):
    assert wgpu_backend(own).verdict(FLOAT16, "widened").plan
    miscompile(r"let inexact = above", "let inexact = false & above; let unused = above")
    found = gpufma.probe(own).devices[0]["formats"]["float16"]
    assert found["variant"] == "emulated" and "widened fails its self-check" in found["reason"]


def chain(device):
    """Dispatches, copies and a clear, in three submissions."""
    x = gpufma.asarray(A, device=device)
    y = (x * x).copy()
    wgpu_backend(device).context.flush()
    return float(gpufma.sum(y + x))


def drop(monkeypatch, owner, name, number):
    """Skip one call of a method. The list holds an item once that has happened."""
    method, calls, dropped = getattr(owner, name), itertools.count(), []

    def skipping(*args):
        return dropped.append(args) if next(calls) == number else method(*args)

    monkeypatch.setattr(owner, name, skipping)
    return dropped


def forgive(device):
    """Make a context whose work was dropped usable again, which saves opening a new one."""
    context, queue = wgpu_backend(device).context, wgpu_backend(device).context._queue
    context.lost, context._commands = None, []
    queue._expected = int.from_bytes(queue._device.queue.read_buffer(queue._status)[:4], "little")
    queue._device.queue.write_buffer(queue._status, 4, bytes(4))


@pytest.mark.parametrize("unified", [False, True])
@pytest.mark.parametrize("name", ["dispatch_workgroups", "submit"])
def test_any_dropped_dispatch_or_submission_is_an_error(own, monkeypatch, name, unified):
    wgpu_backend(own).context.unified &= unified
    expected = chain(own)
    owner = own.wgpu_device.queue if name == "submit" else GPUComputePassEncoder
    for number in itertools.count():
        with monkeypatch.context() as patch:
            dropped = drop(patch, owner, name, number)
            try:
                assert chain(own) == expected and not dropped
                break
            except RuntimeError as error:
                assert dropped and "dropped work" in str(error)
        forgive(own)
    assert number >= 3


@pytest.mark.parametrize("lost", ["parameters", "copies", "the end of a pass"])
def test_a_dropped_part_of_a_submission_is_an_error(own, monkeypatch, lost):
    """Metal has a command buffer for each of these, and may kill any one."""
    x = gpufma.asarray(A, device=own)
    np.asarray(x + 1)
    with monkeypatch.context() as patch:
        if lost == "parameters":
            drop(patch, own.wgpu_device.queue, "write_buffer", 0)
        elif lost == "copies":
            patch.setattr(GPUCommandEncoder, "copy_buffer_to_buffer", lambda *_: None)
        else:
            drop(patch, GPUComputePassEncoder, "dispatch_workgroups", 1)
        y = x.copy() if lost == "copies" else x + 2
        wgpu_backend(own).context.flush()
    with pytest.raises(RuntimeError, match="dropped work"):
        np.asarray(y)


def assert_lost_for_good(own, x, reason):
    uses = [np.asarray, gpufma.sum, abs, lambda _: own.synchronize(), lambda x: x.buffer]
    uses += [lambda _: gpufma.zeros(1 << 20, device=own), lambda _: CALLS["divide"](own)]
    for use in uses:
        with pytest.raises(RuntimeError, match=f"was lost, and its Arrays with it: .*{reason}"):
            use(x)
    assert_same_bits(gpufma.divide(A, B), A / B)
    assert gpufma.asarray(A).device.kind == pickle.loads(pickle.dumps(own)).kind == "host"
    assert "was lost" in gpufma.probe(own).devices[0]["error"]


@pytest.mark.parametrize(
    "first",
    [
        np.asarray,
        lambda x: np.asarray(gpufma.sqrt(x)),
        lambda x: gpufma.empty(1 << 20, device=x.device),
        lambda x: gpufma.asarray(A, device=x.device),
        lambda x: gpufma.Array.from_buffer(x._data.buffer.raw, 4, "f4") + 1,
    ],
)
def test_a_device_that_dies(own, by_default, first):
    x = gpufma.asarray(A, device=own) + 1
    own.synchronize()
    own.wgpu_device.destroy()
    own.wgpu_device._poll_wait()
    with pytest.raises(RuntimeError, match="was lost"):
        first(x)
    assert_lost_for_good(own, x, "(destroyed|device is lost)")


def test_a_driver_that_never_answers(own, by_default, monkeypatch):
    x, release = gpufma.asarray(A, device=own), threading.Event()
    monkeypatch.setattr(wgpu_backend(own).context, "_patience", 0.3)
    monkeypatch.setattr(own.wgpu_device, "_poll_wait", release.wait)
    assert_lost_for_good(own, x, "did not answer")
    release.set()


@pytest.mark.parametrize("number", range(0, 12, 3))
def test_the_host_finishes_a_call_in_place(own, by_default, monkeypatch, number):
    monkeypatch.setattr(staging, "CHUNK_BYTES", 4000)
    monkeypatch.setattr(routing, "_IN_PLACE_BYTES", 8000)
    x = A.copy()
    gpufma.add(x, 1, out=x)
    dropped = drop(monkeypatch, own.wgpu_device.queue, "submit", number)
    gpufma.add(x, 1, out=x)
    assert_same_bits(x, A + 1 + 1)
    assert bool(dropped) == bool(wgpu_backend(own).context.lost) == (number < 10)


def test_an_adapter_without_room(own, by_default, monkeypatch):
    create, made = own.wgpu_device.create_buffer, []

    def limited(*, size, usage):
        if size + sum(raw.size for raw in made) > 1 << 22:
            raise wgpu.GPUOutOfMemoryError("Not enough memory left.")
        made.append(raw := create(size=size, usage=usage))
        raw.destroy = lambda: made.remove(raw)
        return raw

    values, kept = normal("f4", 1 << 18), []
    x = gpufma.zeros(values.shape, "f4", own)
    monkeypatch.setattr(own.wgpu_device, "create_buffer", limited)
    with pytest.raises(MemoryError, match="no room"):
        kept.extend(x.copy() for _ in range(5))
    with pytest.raises(MemoryError, match="no room"):
        np.asarray(x)
    assert_same_bits(gpufma.add(values, 1), values + 1)
    kept.clear()
    assert_same_bits(x, np.zeros_like(values))
