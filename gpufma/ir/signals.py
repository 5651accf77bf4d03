"""What a program reports about all of its elements together, beside its outputs."""

from __future__ import annotations

# The bits of a signal. The first two are errors.
BAD_INDEX, BAD_OFFSETS, BUSY = 1, 2, 4
ERRORS = BAD_INDEX | BAD_OFFSETS


def raise_for(signal: int) -> None:
    """The results of the call that gave an error are unspecified."""
    if signal & BAD_OFFSETS:
        raise ValueError(
            "the offsets in segments= must not decrease, and must lie from 0 to the length of the "
            "last axis"
        )
    if signal & BAD_INDEX:
        raise IndexError("an index is out of range for its table, or for the array that it indexes")
