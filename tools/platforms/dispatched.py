"""The shaders that `gpufma probe` and `gpufma verify` dispatch, recorded as they reach wgpu."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple
from unittest import mock

import wgpu

import gpufma

from . import faults, lavapipe

_OPTIONAL_FEATURES = {"shader-f16", "shader-f64", "shader-int64"}


class Recording(NamedTuple):
    shaders: list[str | bytes]  # WGSL or SPIR-V, each once
    failures: list[str]


def _probe_failures(features):
    """With any other variants, the shaders that a real GPU gets would go untried."""
    with faults.noted() as given_up:
        (device,) = gpufma.probe(0).devices
    yield from given_up
    if "error" in device:
        yield f"the probe reports {device['error']}"
    elif "shader-int64" in features and device["loads"] != "u64":
        yield f"the loads are not of u64: {device['u64_fault']}"
    expected = {"float16": "widened", "bfloat16": "widened", "float32": "native"}
    expected["float64"] = "native" if "shader-f64" in features else "emulated"
    for name, entry in device["formats"].items():
        if entry["variant"] != expected[name]:
            yield f"{name} is not {expected[name]}: {entry['reason']}"


def record(adapter, device_class):
    """Run both commands with `adapter` as the only one. A process can do this once."""
    create, shaders = device_class.create_shader_module, {}

    def recording(device, *, code, **options):
        shaders[code] = None
        return create(device, code=code, **options)

    # Whatever the user prefers, the legs need gpufma's own choice.
    os.environ.pop("GPUFMA_VARIANT", None)
    with (
        mock.patch.object(wgpu.gpu, "enumerate_adapters_sync", lambda: [adapter]),
        mock.patch.object(device_class, "create_shader_module", recording),
    ):
        failures = list(_probe_failures(adapter.features))
        failures += faults.of_command("verify", "--device=0")
    return Recording(list(shaders), failures)


def _record_on_lavapipe(features):
    os.environ["VK_ICD_FILENAMES"] = os.environ["VK_DRIVER_FILES"] = str(lavapipe.manifest())
    from wgpu.backends import wgpu_native

    adapters = wgpu.gpu.enumerate_adapters_sync()
    adapter = next(a for a in adapters if a.info["backend_type"] == "Vulkan")
    offered = set(adapter.features) - _OPTIONAL_FEATURES | features
    with mock.patch.object(wgpu_native.GPUAdapter, "features", offered):
        return record(adapter, wgpu_native.GPUDevice)


def on_adapters_with(*feature_sets):
    """A recording for each set, as for a GPU that fuses `fma` and flushes subnormals."""
    fresh = {"mp_context": multiprocessing.get_context("spawn"), "max_tasks_per_child": 1}
    with ProcessPoolExecutor(**fresh) as processes:
        return list(processes.map(_record_on_lavapipe, feature_sets))
