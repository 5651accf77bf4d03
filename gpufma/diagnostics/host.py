"""What the probe says about the host: its processor, and the code that gpufma runs there."""

from __future__ import annotations

from gpufma.backends.llvm.backend import LlvmBackend
from gpufma.backends.llvm.codegen.maps import MapForm
from gpufma.backends.llvm.runtime import jit, threads
from gpufma.core.types import FLOAT64, Format
from gpufma.ir.tracing import program_of
from gpufma.ops.arithmetic import FMA

# Those of a processor's features that change our code.
_FEATURES = ("sse2", "avx2", "avx512bw", "fma", "f16c", "neon")


def processor(backend: LlvmBackend) -> dict[str, object] | None:
    """None if nothing can be compiled."""
    try:
        found = backend.compiler.processor
    except jit.CannotCompile:
        return None
    return {
        "name": found.name,
        "features": [name for name in _FEATURES if name in found.features],
        "fma": found.has_fma,
        "vector_bits": 8 * found.vector_bytes,
        "threads": threads.cores(),
        "llvm": ".".join(map(str, jit.binding().llvm_version_info)),
    }


def choice(backend: LlvmBackend, fmt: Format) -> dict[str, str]:
    """How an `fma` is computed, after its self-check."""
    try:
        backend.compiler.map(MapForm(program_of(FMA, [fmt] * 3), frozenset()))
    except jit.CannotCompile as fault:
        return {"variant": "reference", "reason": f"NumPy's integers compute it, slowly: {fault}"}
    if fmt.width > 16 and backend.compiler.processor.has_fma:
        return {"variant": "native", "reason": "the processor's fma passes its self-check"}
    if fmt is FLOAT64:
        return {"variant": "emulated", "reason": "machine code in integers passes its self-check"}
    return {"variant": "widened", "reason": "machine code in wider floats passes its self-check"}
