"""The host's threads, forks, interrupts and last resort."""

import os
import threading
import weakref

import numpy as np
import oracle
import pytest
from support import command, float_mode, linux_only, normal, run_python

import gpufma
from gpufma.backends.llvm.backend import LlvmBackend
from gpufma.backends.llvm.codegen import digits, folds, primitives
from gpufma.backends.llvm.runtime import matrices, threads
from gpufma.core.types import FLOAT32
from gpufma.ops.arithmetic import FMA
from gpufma.placement.device import on_host
from gpufma.testing import assert_same_bits
from tools.platforms import faults


def test_llvmlite_loads_at_the_first_call():
    code = """
        import sys
        gpufma.fma, gpufma.get_device("host")
        print("llvmlite" in sys.modules, gpufma.sum([1, 2], device="host"))
        print("llvmlite" in sys.modules)
    """
    assert run_python(code).split() == ["False", "3.0", "True"]


def test_without_llvmlite_the_reference_computes():
    code = """
        import sys
        sys.modules["llvmlite"] = None
        print(gpufma.fma(0.1, 10, -1, device="host"), gpufma.sum([1e100, 1, -1e100], device="host"))
        print(gpufma.probe("host"))
    """
    results, *report = run_python(code).splitlines()
    assert results == "5.551115123125783e-17 1.0"
    assert "float32: reference; NumPy's integers compute it, slowly: llvmlite cannot" in "".join(
        report
    )


def test_the_probe_names_the_processor_and_what_is_used(host, this_processor):
    (entry,) = gpufma.probe(host).devices
    has_fma = entry["processor"]["fma"]
    expected = ["widened"] * 2 + (["native"] * 2 if has_fma else ["widened", "emulated"])
    assert [found["variant"] for found in entry["formats"].values()] == expected
    assert has_fma == bool({"fma", "neon"} & set(entry["processor"]["features"]))
    assert f"processor: {this_processor.name}, with " in command("probe --device host")


@pytest.mark.parametrize("fault", ["map", "fold", "digits"])
def test_wrong_code_is_never_used(monkeypatch, fault):
    if fault == "map":
        monkeypatch.setitem(
            primitives.PRIMITIVES,
            FMA,
            lambda site, a, b, c: (a.floats() * b.floats() + c.floats()).bits(),
        )
    elif fault == "fold":
        monkeypatch.setattr(folds, "two_sum", lambda x, y: (x + y, x.like(0)))
    else:
        monkeypatch.setattr(digits, "_DIGIT", 0x7FFFFFFF)
    place, (a, b, c) = on_host(LlvmBackend()), oracle.hard(FLOAT32, 300)
    with faults.noted() as given_up:
        results = (
            gpufma.fma(a, b, c, device=place),
            gpufma.vecdot(a[:, None], b[:, None], add=c, device=place),
        )
    assert_same_bits(results, (oracle.compute("fma", a, b, c),) * 2)
    assert len(given_up) > 0


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_a_blas_of_less_precision_is_not_used(monkeypatch, name):
    def in_float32(total, x, y, span):
        total[...] = x.astype("f4") @ y.astype("f4")

    a, b = normal(name, 2, 50, 50)
    expected = gpufma.matmul(a, b, device="host")
    monkeypatch.setattr(matrices, "_multiply_into", in_float32)
    assert_same_bits(gpufma.matmul(a, b, device=on_host(LlvmBackend())), expected)


@pytest.mark.parametrize("mode", [{"flush": True}, {"flush": False, "upward": True}], ids=str)
def test_the_threads_mode_changes_nothing_and_stays(host, fmt, mode):
    tiny = np.array([1, 1], np.uint32).view(np.float32)
    rows = oracle.cases.sums(fmt, 64).view(fmt.dtype)
    rows[:8] = np.arange(512, dtype=fmt.bits).view(fmt.dtype).reshape(8, 64)

    def results():
        return (
            gpufma.sum(rows, axis=1, device=host),
            gpufma.matmul(rows[:90], rows.T, device=host),
            gpufma.max(rows[:8], device=host),
        )

    def own_arithmetic():
        return (tiny + tiny).tobytes(), (np.ones(2, "f4") + np.float32(1e-30)).tobytes()

    expected, usual = results(), own_arithmetic()
    with float_mode(**mode):
        before, actual, after = own_arithmetic(), results(), own_arithmetic()
    assert_same_bits(actual, expected)
    assert before == after != usual


def test_every_core_takes_part(monkeypatch):
    monkeypatch.setattr(threads, "cores", os.cpu_count)
    everyone = threading.Barrier(os.cpu_count(), timeout=60)
    seen = []
    threads.for_each(lambda _: seen.append(everyone.wait()), range(os.cpu_count()))
    assert sorted(seen) == list(range(os.cpu_count()))


def test_an_error_in_any_task_is_raised():
    for failing in range(4):
        with pytest.raises(ZeroDivisionError):
            threads.for_each(lambda task, failing=failing: 1 / (task - failing), range(4))


@linux_only
def test_a_forked_child_compiles_and_uses_threads():
    code = """
        import os
        import numpy as np
        x = np.ones(1 << 22)
        gpufma.fma(x, x, x, device="host")
        if not os.fork():
            print(gpufma.fma(x, x, x, device="host")[-1], gpufma.sum(x, device="host"), flush=True)
            os._exit(0)
        print(os.wait()[1], gpufma.sqrt(x, device="host")[0])
    """
    assert run_python(code, timeout=60).split() == ["2.0", "4194304.0", "0", "1.0"]


@linux_only
@pytest.mark.parametrize(
    "call",
    [
        "long_loop(x[:3], 2**30, out=x[:3], device='host')",
        "long_loop(np.full(1 << 24, 0.5), 30_000, device='host')",
        "gpufma.sum(np.broadcast_to(x, (1 << 27, 4096)), device='host')",
    ],
)
def test_ctrl_c_ends_work_that_would_take_minutes(call):
    """The signal comes from another thread, which also shows that the GIL is free."""
    code = f"""
        import os, signal, threading
        import numpy as np

        @gpufma.kernel
        def long_loop(v, n):
            inner = lambda j, s: gpufma.fma(s, v, v)
            return gpufma.loop(n, lambda i, r: gpufma.loop(n, inner, r), v)

        x = np.full(4096, 0.5)
        long_loop(x, 1, device="host"), gpufma.sum(x, device="host")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(gpufma.sum(x, device="host"))
    """
    assert run_python(code, timeout=60) == "2048.0"


def test_nothing_keeps_a_calls_arrays():
    x = normal("f8", 1 << 22)
    watch = weakref.ref(x)
    gpufma.sqrt(x, out=x, device="host"), gpufma.sum(x, device="host")
    del x
    assert watch() is None
