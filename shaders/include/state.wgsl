//! What an invocation shares with the functions that use hardware floats.

// Must hold 0, from a source that the compiler cannot see. ORing it into a rounded result is what
// keeps the compiler from rewriting floating-point arithmetic.
var<private> runtime_zero: u32;

// Set when a hardware result may be wrong, and must be computed again.
var<private> risk: bool;
