"""Array, the public operations and kernels: the path of a call."""
