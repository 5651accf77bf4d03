"""Sizes, memory, threads, forks and device choice."""

import gc
import os
import subprocess
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import NO_DRIVER, linux_only, normal, run_python, spec_of

import gpufma
from gpufma import fma
from gpufma.backends.wgpu.runtime import budget, staging, streaming
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.placement.device import wgpu_backend
from gpufma.testing import assert_same_bits


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_arrays_above_the_binding_limit(cramped, dtype):
    a, b = normal(dtype, 2, 3, 9001)
    x, y = (gpufma.asarray(v, device=cramped) for v in (a, b))
    for pick in (lambda v: v, lambda v: v[0], lambda v: v[:, :1]):
        assert_same_bits(fma(x, pick(y), 1), fma(a, pick(b), 1, device="host"))
        assert_same_bits(fma(a, pick(b), 1, device=cramped), fma(a, pick(b), 1, device="host"))
    assert_same_bits((x.T, x[::-1, 1::3], x < y), (a.T, a[::-1, 1::3], a < b))
    x[1:, ::-2], a[1:, ::-2] = y[0, :4501], b[0, :4501]
    assert_same_bits(x, a)
    repeat = gpufma.kernel(lambda v: gpufma.loop(3000, lambda i, s: -s, v))
    assert_same_bits(repeat(x), a)


def test_a_gibibyte_array(gpufma_device):
    if gpufma_device.backend == "OpenGL" or "SwiftShader" in gpufma_device.name:
        pytest.skip("slow here, and test_arrays_above_the_binding_limit covers it")
    row = np.arange(1 << 14, dtype="f2") % 64
    x = gpufma.asarray(np.broadcast_to(row, (1 << 15, 1 << 14)), device=gpufma_device)
    fma(x, 2, 1, out=x)
    assert_same_bits(x[::4095], np.broadcast_to(row * 2 + 1, (9, 1 << 14)))


def test_too_large_an_array_is_a_memory_error(gpufma_device):
    with pytest.raises(MemoryError, match="stream"):
        gpufma.empty(1 << 40, "f4", gpufma_device)
    column = gpufma.zeros((1 << 20, 1), "f4", gpufma_device)
    with pytest.raises(MemoryError):
        column + column.reshape(-1)
    assert float(column[5, 0] + 1) == 1


def test_a_broadcast_operand_is_not_expanded(gpufma_device, monkeypatch):
    sent, fill = [], staging._Side.fill
    row = normal("f4", 1000)
    operands = np.broadcast_to(row, (1000, 1000)), row[:, None], 1
    fma(*operands, device=gpufma_device)
    monkeypatch.setattr(staging._Side, "fill", lambda side: sent.append(side.size) or fill(side))
    fma(*operands, device=gpufma_device)
    assert 8000 <= sum(sent) < 10_000


@linux_only
def test_streaming_takes_bounded_memory(device):
    code = """
        import numpy as np
        import resource
        x = np.ones((1 << 13, 1 << 14), "f2")
        gpufma.fma(x[:2], 2, x[:2])
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        gpufma.fma(x, 2, x, out=x)
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10, x[-1, -1])
    """
    mebibytes, last = run_python(code, device).split()
    assert int(mebibytes) < 200 and float(last) == 3


def test_threads(device):
    def work(seed):
        values = normal("f4", 1000 + seed, seed=seed)
        x = gpufma.asarray(values, device=device)
        for _ in range(20):
            x, values = x * 0.5 + seed, gpufma.add(values * 0.5, seed, device=device)
        assert_same_bits(x, values)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(12)))


def test_an_array_in_a_reference_cycle(gpufma_device):
    cycle = [gpufma.empty(12345, "f4", gpufma_device)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert_same_bits(gpufma.full(12345, 2, "f4", gpufma_device), np.full(12345, 2, "f4"))


def test_an_interrupt_leaves_the_device_usable(gpufma_device, monkeypatch):
    x = normal("f4", 100)
    with monkeypatch.context() as patch:
        patch.setattr(staging._Side, "drain", lambda side: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            gpufma.add(x, x, device=gpufma_device)
    assert_same_bits(gpufma.add(x, x, device=gpufma_device), x + x)


@linux_only
def test_interrupts_at_any_moment_are_raised_and_lose_nothing(gpufma_device):
    code = """
        import numpy as np
        import random, signal, threading, time
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        x, ones = gpufma.zeros(64, "f4"), np.ones(3000, "f4")

        def chained():
            for _ in range(270):
                x + 1

        uses = [x.device.synchronize, chained, lambda: gpufma.add(ones, 1), lambda: np.asarray(x)]
        [use() for use in uses]
        wrong = swallowed = 0
        for trial in range(1200):
            returned = x + trial
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3))
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    uses[trial % 4]()
                time.sleep(1)
                swallowed += 1
            except KeyboardInterrupt:
                pass
            wrong += bool((np.asarray(returned) != trial).any())
        other = threading.Thread(target=x.device.synchronize, daemon=True)
        other.start()
        other.join(20)
        print(wrong, swallowed, other.is_alive())
    """
    assert run_python(code, gpufma_device) == "0 0 False"


@linux_only
def test_an_interrupt_does_not_wait_for_the_driver(gpufma_device):
    code = """
        import numpy as np
        import signal, threading
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x = gpufma.zeros(3) + 1
        gpu, interrupted = x.device.wgpu_device, threading.Event()
        wait = gpu._poll_wait
        gpu._poll_wait = lambda: signal.alarm(1) or interrupted.wait() and wait()
        try:
            np.asarray(x)
        except KeyboardInterrupt:
            gpu._poll_wait = wait
            interrupted.set()
        print(np.asarray(x))
    """
    assert run_python(code, gpufma_device, timeout=60) == "[1. 1. 1.]"


def test_a_shared_buffer_is_freed_with_its_array(gpufma_device):
    x = gpufma.zeros(100, "f4", gpufma_device)
    shared = weakref.ref((x * 2).buffer)
    gpufma_device.synchronize()
    gc.collect()
    assert shared() is None


@linux_only
def test_an_array_reaches_a_forked_pool(gpufma_device):
    code = """
        import multiprocessing
        x = gpufma.asarray([1.0, 2.0])
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(float(pool.apply_async(gpufma.sum, [x]).get(30)))
    """
    assert run_python(code, gpufma_device) == "3.0"


def test_a_healthy_run_prints_nothing_on_stderr(gpufma_device):
    bare = {k: v for k, v in os.environ.items() if k not in ("XDG_RUNTIME_DIR", "WAYLAND_DISPLAY")}
    line = [sys.executable, "-m", "gpufma", "probe", "--device", spec_of(gpufma_device)]
    done = subprocess.run(line, env=bare, capture_output=True, check=True)
    assert done.stderr == b""


def test_metal_keeps_to_its_slots(gpufma_device, monkeypatch):
    gpu = gpufma_device.wgpu_device
    metal = types.SimpleNamespace(info={**gpu.adapter.info, "backend_type": "Metal"})
    monkeypatch.setattr(gpu, "_adapter", metal)
    monkeypatch.setitem(gpu.limits, "max-storage-buffers-per-shader-stage", 31)
    assert Context(gpu, unified=False).max_bindings == 28  # and the status word makes 29


def test_each_dispatch_stays_within_the_budget(gpufma_device, monkeypatch):
    """Cheap code must not hide a dear loop body, nor few elements a long loop."""
    context, dispatches = wgpu_backend(gpufma_device).context, []

    def recording(*args, dispatch=context.dispatch):
        dispatches.append(args[-2:])
        if args[-2] < 2000:  # self-checks run, and the long work does not
            dispatch(*args)

    @gpufma.kernel
    def lopsided(x, n):
        for _ in range(100):
            x = -abs(x)
        return gpufma.loop(n, lambda i, s: gpufma.sqrt(x / s), x)

    small, large = (gpufma.empty(size, "f8", gpufma_device) for size in (4, 1 << 20))
    square = large.reshape(1024, 1024)
    uses = {
        lambda: lopsided(large, 500): 500 * 800 << 20,
        lambda: lopsided(small, 50_000): 50_000 * 800 * 1024,
        lambda: square @ square: 200 << 30,
    }
    monkeypatch.setattr(context, "dispatch", recording)
    for use, least in uses.items():
        dispatches.clear()
        use()
        works = [budget.of_dispatch(*dispatch) for dispatch in dispatches]
        assert max(works) <= 1.1 * context.max_work and sum(works) >= least


@linux_only
def test_a_forked_child_gets_the_host_or_an_error(gpufma_device):
    code = """
        import numpy as np
        import os, sys
        x, big = gpufma.asarray([1.0]) + 1, np.ones(1 << 20)
        gpufma.fma(big, big, big, device="host")
        if os.fork() == 0:
            for use in (lambda: np.asarray(x), lambda: gpufma.fma(big, 1, 1)):
                try:
                    use()
                except RuntimeError as error:
                    print("spawn" in str(error))
            del os.environ["GPUFMA_DEVICE"]
            print(gpufma.fma(big, big, big)[-1])
            sys.exit()
        print(os.wait()[1], float(x[0]))
    """
    assert run_python(code, gpufma_device, timeout=60).split() == [
        "True",
        "True",
        "2.0",
        "0",
        "2.0",
    ]


@linux_only
def test_a_machine_without_a_driver():
    code = """
        import numpy as np
        x = gpufma.asarray(np.ones(1 << 21))
        print(x.device.kind, gpufma.fma(np.asarray(x), 0.1, -0.1)[0], end=" ")
        print("apt install" in gpufma.probe().advice)
    """
    assert run_python(code, GPUFMA_DEVICE="", **NO_DRIVER) == "host 0.0 True"


def test_small_jobs_load_nothing_heavy():
    code = """
        import numpy as np
        import sys
        gpufma.fma(np.ones(1000), 2, 3)
        heavy = {"wgpu", "click", "rich", "jinja2", "jax", "dask", "ml_dtypes"}
        print(*heavy & set(sys.modules))
    """
    assert run_python(code, GPUFMA_DEVICE="") == ""


def test_naming_a_device(gpufma_device, monkeypatch):
    found = gpufma.devices()
    assert found[-1].kind == "host" and found[-1] is gpufma.get_device("HOST")
    index = found.index(gpufma_device)
    assert gpufma.get_device(index) is gpufma.get_device(str(index)) is gpufma_device
    assert gpufma.get_device(gpufma_device.name[1:7].upper()).name == gpufma_device.name
    if all(device.kind != "gpu" for device in found):
        with pytest.raises(ValueError, match="software"):
            gpufma.get_device("gpu")

    ran, emulated = [], gpufma.get_device(gpufma_device, variant="emulated")
    monkeypatch.setattr(streaming, "run", lambda context, kernel, *_: ran.append(kernel.__self__))
    monkeypatch.setenv("GPUFMA_DEVICE", str(index))
    monkeypatch.setenv("GPUFMA_VARIANT", "emulated")
    fma(1.0, 2.0, 3.0)
    assert ran == [wgpu_backend(emulated).compiler]
    monkeypatch.setenv("GPUFMA_VARIANT", "fast")
    with pytest.raises(ValueError, match="GPUFMA_VARIANT"):
        gpufma.get_device()
