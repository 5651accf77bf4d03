"""Rebuilds shaders/no_contraction.spv. With --check, only says whether it is up to date."""

import sys

from gpufma.diagnostics import experiments
from gpufma.diagnostics.no_contraction import CANARY
from gpufma.export import naga

module = naga.translate(experiments.source("no_contraction.wgsl"), "spirv")
if sys.argv[1:] != ["--check"]:
    CANARY.write_bytes(module)
elif CANARY.read_bytes() != module:
    sys.exit(f"{CANARY} is stale; run tools/build_canary.py with naga {naga.VERSION}")
