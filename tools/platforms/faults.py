"""Notes the code that gpufma gives up on. It falls back in silence, which would hide them.

As a script, this is the `gpufma` command, except that it also fails on any such code.
"""

import contextlib
import sys
from unittest import mock

from gpufma.backends.llvm.runtime.jit import CannotCompile
from gpufma.backends.wgpu.runtime.errors import ShaderFault
from gpufma.cli import main as gpufma_command


@contextlib.contextmanager
def noted():
    """A list that grows whenever code is refused, or fails its self-check."""
    found = []

    def note(fault, reason):
        found.append(f"gpufma gave up on code: {reason}")

    with (
        mock.patch.object(ShaderFault, "__init__", note),
        mock.patch.object(CannotCompile, "__init__", note),
    ):
        yield found


def of_command(*arguments):
    with noted() as found:
        try:
            gpufma_command(arguments)
        except SystemExit as ending:
            if ending.code:
                found.append(f"gpufma {' '.join(arguments)} exits with {ending.code}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(of_command(*sys.argv[1:])) or 0)
