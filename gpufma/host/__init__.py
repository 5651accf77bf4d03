"""Programs evaluated by NumPy: the fallback without a driver, and the oracle for adapters."""
