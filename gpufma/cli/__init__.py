"""The `gpufma` command."""

from __future__ import annotations

import importlib
import io
import sys

import click

from gpufma.core.version import __version__

_COMMANDS = ["probe", "fma", "verify", "shader"]


class _Commands(click.Group):
    """Loads only the command that runs, and shows the library's errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(importlib.import_module(f"gpufma.cli.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except UnicodeDecodeError as error:
            raise click.ClickException(f"the input is not UTF-8 text: {error}") from error
        except (ValueError, TypeError, RuntimeError, MemoryError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """A fused multiply-add, rounded exactly once, on any GPU."""
    # A pipe's encoding on Windows lacks most of the characters that a file's name may have.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
