"""`device` is each adapter, and the host; `variants` gives it in every variant that it has."""

import ml_dtypes  # noqa: F401 - teaches NumPy the name bfloat16
import pytest
from hypothesis import HealthCheck, settings

import gpufma
from gpufma.backends.wgpu.runtime import staging
from gpufma.core.types import FORMATS
from gpufma.placement.device import _on_adapter, wgpu_backend

pytest_plugins = ["pytester"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "adapter: runs on an adapter, so once for each driver stack")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "gpufma_device" in item.fixturenames:
            item.add_marker("adapter")
    # A test of `device` exists for each adapter, and needs to run on the host only once.
    hosted = set()
    for item in list(items):
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        if parameters.get("device") == "host":
            item.own_markers = [m for m in item.own_markers if m.name != "adapter"]
            item.own_markers = [
                m for m in item.own_markers if "no wgpu adapter" not in m.kwargs.get("reason", "")
            ]
            others = {k: v for k, v in item.callspec.indices.items() if k != "gpufma_device"}
            key = item.path, item.originalname, repr({k: parameters[k] for k in others})
            if key in hosted:
                items.remove(item)
            hosted.add(key)


@pytest.fixture(params=["adapter", "host"])
def device(request, gpufma_device):
    if request.param == "host":
        return gpufma.get_device("host")
    # A software renderer's threads inherit the float mode of whoever opens it, so do it here.
    gpufma_device.synchronize()
    return gpufma_device


@pytest.fixture(params=FORMATS.values(), ids=str)
def fmt(request):
    return request.param


@pytest.fixture
def variants(device):
    """A function from a format to `device` in each variant of it that passes its canaries."""

    def of(fmt):
        backend = wgpu_backend(device)
        if backend is None:
            return [device]
        return [gpufma.get_device(device, variant=name) for name in backend.passing_variants(fmt)]

    return of


@pytest.fixture
def cramped(gpufma_device, monkeypatch):
    """The adapter with tiny limits, so that small arrays are cut as huge ones are."""
    backend = wgpu_backend(gpufma_device)
    monkeypatch.setattr(backend.context, "max_binding", 1 << 14)
    monkeypatch.setattr(backend.context, "max_invocations", 1 << 11)
    monkeypatch.setattr(staging, "CHUNK_BYTES", 9998)
    return _on_adapter.__wrapped__(backend.adapter, "auto")  # a new one, which has compiled nothing


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def compiled(gpufma_device, monkeypatch):
    """A list of the shaders that the adapter compiles from now on."""
    shaders, context = [], wgpu_backend(gpufma_device).context
    compile_shader = context.compile
    monkeypatch.setattr(context, "compile", lambda s: shaders.append(s) or compile_shader(s))
    return shaders
