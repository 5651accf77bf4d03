"""Rebuilds shaders/no_contraction.spv. With --check, only says whether it is up to date."""

import sys

from gpufma.backends.wgpu.codegen.templates import SHADERS
from gpufma.diagnostics.no_contraction import CANARY
from gpufma.export import naga

module = naga.translate((SHADERS / "entry" / "no_contraction.wgsl").read_text(), "spirv")
if sys.argv[1:] != ["--check"]:
    CANARY.write_bytes(module)
elif CANARY.read_bytes() != module:
    sys.exit(f"{CANARY} is stale; run tools/build_canary.py with naga {naga.VERSION}")
