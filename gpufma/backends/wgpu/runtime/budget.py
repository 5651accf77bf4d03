"""How much work one submission may hold, in rough instruction counts.

Metal's watchdog has killed a job of 0.6 s, and Windows resets a GPU after 2 s. The smallest
integrated GPUs retire about 6e10 instructions a second and move about 8e9 bytes; the smallest cards
retire eight times that. A full submission takes about 0.07 s on either, which leaves a factor of
seven below half a second for what the counts miss.
"""

from __future__ import annotations

# What moving one byte costs.
BYTE = 8
# One invocation cannot use a whole GPU: a dispatch of fewer takes as long as one of this many.
_WIDTH = 1 << 10
_INTEGRATED_WORK = 1 << 32
# What one invocation may take.
INVOCATION = _INTEGRATED_WORK // _WIDTH


def max_work(discrete: bool) -> int:
    return _INTEGRATED_WORK * (8 if discrete else 1)


def of_dispatch(invocations: int, instructions: int) -> int:
    return max(invocations, _WIDTH) * instructions
