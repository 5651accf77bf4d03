//! The rounding modes, numbered as `Rounding` is in Python.

const NEAREST_EVEN = 0u;
const TOWARD_ZERO = 1u;
const UP = 2u;
const DOWN = 3u;

// Whether a directed mode increases an inexact magnitude.
fn rounds_away(negative: bool, mode: u32) -> bool { return mode == select(UP, DOWN, negative); }
