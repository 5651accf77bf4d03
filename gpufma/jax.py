"""gpufma's kernels as JAX functions, for `jit`, `vmap`, `grad` and `jvp`. Needs gpufma[jax]."""

from gpufma.interop.jax import fma, wrap

__all__ = ["fma", "wrap"]
