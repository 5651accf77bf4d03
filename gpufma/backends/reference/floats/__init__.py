"""Short cuts through the processor's floats, for threads in the IEEE 754 mode."""
