"""Element types, rounding modes, numbers and shapes."""
