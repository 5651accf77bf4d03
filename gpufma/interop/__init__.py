"""JAX, Dask, DLPack and pytest."""
