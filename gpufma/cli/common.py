"""What several commands share."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from gpufma.core.rounding import ROUNDINGS
from gpufma.core.types import FORMATS
from gpufma.placement.device import Device

FORMAT_NAMES = click.Choice(list(FORMATS))
OUTPUT_PATH = click.Path(dir_okay=False, path_type=Path)

device_option = click.option(
    "--device",
    "spec",
    metavar="SPEC",
    help="gpu, host, an index or part of a name; default: the best.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
rounding_option = click.option(
    "--rounding", type=click.Choice(list(ROUNDINGS)), default="nearest_even", show_default=True
)


def describe(device: Device) -> str:
    kind = {"software": "software renderer", "gpu": "GPU"}.get(device.kind)
    return f"{device.name} ({', '.join(filter(None, (device.backend or device.driver, kind)))})"


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar, if stderr is a terminal; yields the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)


def is_stdout(path: Path | None) -> bool:
    """Whether `path` is where standard output goes; messages then belong on standard error."""
    try:
        return path is not None and os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    except OSError:  # there is no such file yet, or the output is no file
        return False


def is_stream(path: Path) -> bool:
    return is_stdout(path) or (path.exists() and not path.is_file())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    if is_stdout(path):
        yield sys.stdout.buffer
        return
    if is_stream(path):
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".gpufma-") as folder:
        partial = Path(folder, path.name)
        with partial.open("wb") as file:
            yield file
        if path.exists():
            shutil.copymode(path, partial)
        os.replace(partial, path)
