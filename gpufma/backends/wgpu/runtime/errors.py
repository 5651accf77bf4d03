"""What goes wrong with an adapter. Loading this module does not load wgpu."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from gpufma.backends.checking import difference
from gpufma.core.binary import Bits


class AdapterLost(RuntimeError):
    """The adapter cannot be used any more, and the contents of its Arrays are unknown."""


class ShaderFault(RuntimeError):
    """A driver refused a shader, or the shader gave wrong bits. The message says which."""


def summary(error: BaseException) -> str:
    """One of wgpu's errors on one line."""
    return textwrap.shorten(str(error) or type(error).__name__, 200)


def require_same(actual: Bits, expected: Bits, operands: Sequence[Bits] = ()) -> None:
    """Raise a ShaderFault that shows the first wrong one of a vector of results."""
    if fault := difference(actual, expected, operands):
        raise ShaderFault(fault)


def no_right_shader(purpose: str, adapter: str, fault: ShaderFault) -> ShaderFault:
    return ShaderFault(
        f"no shader for {purpose} is right on {adapter}: the plainest one {fault}. Use "
        "device='host', and please report this with the output of `gpufma probe --all --json`"
    )
