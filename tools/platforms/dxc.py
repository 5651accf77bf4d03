"""Compiles gpufma's shaders and HLSL exports with Microsoft's DXC and FXC. None of them runs."""

import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from . import dispatched, exports, naga, windows, wine
from .verdict import conclude

_SCRIPT = Path(__file__).with_name("microsoft_compilers.py")


class Target(NamedTuple):
    compiler: str
    shader_model: str
    flags: tuple[str, ...] = ()


_DXC_WITH_FEATURES = Target("DXC", "6_5", ("-enable-16bit-types",))
_DXC = Target("DXC", "6_0")
_FXC = Target("FXC", "5_1")


def _jobs(origin, source, target):
    # A file with no entry point gets the usual name, so that it fails.
    for entry in re.findall(r"\[numthreads\(.*\)\]\s+void (\w+)", source) or ["main"]:
        yield {
            "origin": origin,
            "compiler": target.compiler,
            "source": source,
            "entry": entry,
            "options": [f"cs_{target.shader_model}", *target.flags],
        }


def _dispatched_jobs(shaders, target):
    for number, shader in enumerate(shaders):
        source = naga.translate(shader, naga.hlsl(target.shader_model)).decode()
        yield from _jobs(f"shader {number} for model {target.shader_model}", source, target)


def _errors(jobs):
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "jobs.json"), Path(folder, "errors.json")
        asked.write_text(json.dumps(jobs))
        paths = map(wine.path, (_SCRIPT, windows.dxc(), asked, answered))
        wine.python(*paths, folders=[_SCRIPT.parent, windows.dxc()], check=True)
        return json.loads(answered.read_text())


def main():
    naga.require()
    # wgpu has no f64 on DX12.
    full, plain = dispatched.on_adapters_with({"shader-f16", "shader-int64"}, set())
    # The dx12 leg gives FXC the rest, but Wine's adapter splits fma and so gets no native variant.
    native = [shader for shader in plain.shaders if " fma(" in str(shader)]
    exported = exports.hlsl()
    jobs = [
        *_dispatched_jobs(full.shaders, _DXC_WITH_FEATURES),
        *_dispatched_jobs(plain.shaders, _DXC),
        *_dispatched_jobs(native, _FXC),
    ]
    for source, origin in exported.files.items():
        jobs += [*_jobs(origin, source, _DXC), *_jobs(origin, source, _FXC)]
    failures = [*full.failures, *plain.failures, *exported.failures]
    failures += [
        f"{job['compiler']} refuses {job['entry']} of {job['origin']}\n{error}"
        for job, error in zip(jobs, _errors(jobs), strict=True)
        if error
    ]
    counts = Counter(job["compiler"] for job in jobs)
    summary = (
        f"{len(full.shaders)} shaders with f16 and int64, {len(plain.shaders)} without, and "
        f"{len(exported.files)} exported files; {exported.refused} exports were refused for f64; "
        f"DXC was given {counts['DXC']} entry points, and FXC {counts['FXC']}"
    )
    conclude("dxc", summary, failures)


if __name__ == "__main__":
    main()
