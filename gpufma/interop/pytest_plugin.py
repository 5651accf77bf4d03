"""A pytest plugin for suites that run on adapters. It loads nothing until a test asks for one."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import pytest

import gpufma

if TYPE_CHECKING:
    import numpy.typing as npt

    from gpufma.placement.device import Device

_NO_ADAPTER = "no wgpu adapter was found; `gpufma probe` says how to get one"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpufma")
    group.addoption(
        "--gpufma-require",
        choices=["gpu", "adapter"],
        help="fail the run, instead of skipping tests, if there is no such device",
    )
    group.addoption(
        "--gpufma-device",
        metavar="SPEC",
        help="the device for the gpufma_device fixture; default: GPUFMA_DEVICE, or each adapter",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "requires_gpu: skip on a software renderer and without an adapter",
        "requires_native_fma(dtype='float32'): skip unless the driver's fma() passes the canaries",
    ):
        config.addinivalue_line("markers", marker)


def _devices(config: pytest.Config) -> list[Device]:
    spec = config.getoption("gpufma_device") or os.environ.get("GPUFMA_DEVICE")
    try:
        return [gpufma.get_device(spec)] if spec else gpufma.devices()[:-1]
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_sessionstart(session: pytest.Session) -> None:
    required = session.config.getoption("gpufma_require")
    if required:
        found = _devices(session.config)
        kinds = ("gpu",) if required == "gpu" else ("gpu", "software")
        if not any(device.kind in kinds for device in found):
            there = ", ".join(map(repr, found)) or _NO_ADAPTER
            pytest.exit(
                f"--gpufma-require={required} is not met: {there}", pytest.ExitCode.TESTS_FAILED
            )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "gpufma_device" in metafunc.fixturenames:
        found = [
            pytest.param(d, id=f"{d.name.split()[0]}-{d.backend}")
            for d in _devices(metafunc.config)
        ]
        missing = [pytest.param(None, id="no-adapter", marks=pytest.mark.skip(reason=_NO_ADAPTER))]
        metafunc.parametrize("gpufma_device", found or missing, indirect=True)


@pytest.fixture
def gpufma_device(request: pytest.FixtureRequest) -> Device:
    """Each adapter in turn."""
    return request.param


def _why_not_native(device: Device, dtype: npt.DTypeLike = "float32") -> str | None:
    from gpufma.backends.wgpu.codegen.plans import variants_of
    from gpufma.core.types import format_of
    from gpufma.placement.device import wgpu_backend

    fmt, backend = format_of(dtype), wgpu_backend(device)
    if backend is None or "native" not in variants_of(fmt):
        return f"{fmt} has no native variant"
    found = backend.verdict(fmt, "native")
    return None if found.plan else f"native {fmt} {found.reason} on {device.name}"


def pytest_runtest_setup(item: pytest.Item) -> None:
    needs_gpu = item.get_closest_marker("requires_gpu")
    needs_native = list(item.iter_markers("requires_native_fma"))
    if not needs_gpu and not needs_native:
        return
    chosen = getattr(getattr(item, "callspec", None), "params", {}).get("gpufma_device")
    device = chosen or next(iter(_devices(item.config)), None)
    if device is None or device.kind == "host":
        pytest.skip(_NO_ADAPTER if device is None else "the host is not an adapter")
    if needs_gpu and device.kind != "gpu":
        pytest.skip(f"needs a real GPU, and {device.name} is a software renderer")
    for marker in needs_native:
        if reason := _why_not_native(device, *marker.args, **marker.kwargs):
            pytest.skip(reason)
