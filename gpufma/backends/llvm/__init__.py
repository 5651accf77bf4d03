"""Runs jobs as machine code, on the host. Only `runtime.jit` loads llvmlite, at its first use."""
