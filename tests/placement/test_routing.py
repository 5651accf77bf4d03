"""The default route never surprises."""

import itertools
import types

import numpy as np
import pytest
from support import linux_only, run_python

import gpufma
from gpufma.core.types import FLOAT32
from gpufma.ir.jobs import Map
from gpufma.ir.program import identity
from gpufma.placement import routing
from gpufma.placement.device import HOST


@pytest.fixture
def route(monkeypatch):
    """Makes 400 calls by a pretended clock, and gives the runs of calls on one kind of device."""

    def run(found, seconds, size=10**6):
        clock = [0.0]

        def work(device):
            clock[0] += seconds[device.kind]
            return device.kind

        def device(kind):
            return types.SimpleNamespace(kind=kind, _backend=HOST._backend)

        monkeypatch.setattr(routing, "time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
        monkeypatch.setattr(routing, "all_devices", lambda _: [*map(device, found), HOST])
        job, x = Map(identity(FLOAT32)), np.zeros(1, "u4")
        kinds = [routing.routed(job, [x], (size,), work) for _ in range(400)]
        return [(kind, len(list(calls))) for kind, calls in itertools.groupby(kinds)]

    monkeypatch.delenv("GPUFMA_DEVICE", raising=False)
    routing._account.cache_clear()
    yield run
    routing._account.cache_clear()


@pytest.mark.parametrize(
    ("found", "seconds", "expected"),
    [
        (["software"], {"host": 1, "software": 0}, [("host", 400)]),
        (["gpu"], {"host": 1 / 256, "gpu": 0}, [("host", 400)]),
        (["gpu"], {"host": 1 / 8, "gpu": 1 / 64}, [("host", 17), ("gpu", 383)]),
        (["gpu"], {"host": 1 / 8, "gpu": 1 / 4}, [("host", 17), ("gpu", 2), ("host", 381)]),
        # A slow try must be paid for before the second one.
        (["gpu"], {"host": 1 / 8, "gpu": 99}, [("host", 17), ("gpu", 1), ("host", 382)]),
        # This GPU raises.
        (["gpu"], {"host": 1 / 8}, [("host", 400)]),
    ],
)
def test_a_gpu_is_tried_once_the_host_has_paid_for_it(route, found, seconds, expected):
    assert route(found, seconds) == expected


def test_a_job_that_could_take_long_on_a_gpu_waits_longer(route):
    assert route(["gpu"], {"host": 1, "gpu": 0}, size=10**10) == [("host", 27), ("gpu", 373)]


_MANY_CALLS = """
    import sys
    import numpy as np
    from gpufma.placement import routing
    routing._OPENING = routing._STEP = routing._COMPILING = routing._ROUND_TRIP = 0
    for _ in range(4):
        gpufma.fma(np.ones(1 << 20), 2, 3)
"""


def test_no_device_is_created_to_find_that_there_is_no_gpu(gpufma_device):
    if any(device.kind == "gpu" for device in gpufma.devices()):
        pytest.skip("this machine has a GPU")
    opened = """
    adapters = sys.modules["gpufma.backends.wgpu.runtime.adapters"].adapters()
    print({adapter._context for adapter in adapters})
    """
    assert run_python(_MANY_CALLS + opened, GPUFMA_DEVICE="") == "{None}"


@linux_only
def test_no_driver_is_loaded_under_a_memory_cap():
    cap = """
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (1 << 36, 1 << 36))
    """
    assert (
        run_python(cap + _MANY_CALLS + "    print('wgpu' in sys.modules)", GPUFMA_DEVICE="")
        == "False"
    )


@pytest.mark.parametrize("name", ["GPUFMA_DEVICE", "GPUFMA_VARIANT"])
@pytest.mark.parametrize("call", [gpufma.sqrt, gpufma.sum])
def test_a_bad_setting_fails_at_the_first_call(monkeypatch, name, call):
    monkeypatch.delenv("GPUFMA_DEVICE", raising=False)
    if name == "GPUFMA_DEVICE":  # which also holds for calls that were made before
        call(np.ones((3, 1, 11)))
    monkeypatch.setenv(name, "bogus")
    with pytest.raises(ValueError, match=name):
        call(np.ones((3, 1, 11 + (name == "GPUFMA_VARIANT"))))
