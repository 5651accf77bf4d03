"""Every HLSL file that `gpufma shader` writes for gpufma's own functions."""

import itertools
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from gpufma.backends.wgpu.codegen.plans import VARIANTS
from gpufma.cli import main as gpufma_command
from gpufma.core.types import FORMATS
from gpufma.export.signatures import BUILT_IN


class Exports(NamedTuple):
    files: dict[str, str]  # each different text, and where it first came from
    refused: int  # for needing f64, which wgpu's HLSL cannot express
    failures: list[str]


def _dtypes(function):
    if function == "astype":
        return map(",".join, itertools.product(FORMATS, repeat=2))
    return ("float32", "float64") if function == "DoubleWord" else FORMATS


def _lines():
    for function in BUILT_IN:
        for dtype, variant in itertools.product(_dtypes(function), VARIANTS):
            yield f"shader {function} --dtype {dtype} --variant {variant}"


def _run(line, *more):
    return CliRunner().invoke(gpufma_command, [*line.split(), *more], catch_exceptions=False)


def _needs_f64(line):
    wgsl = _run(line)
    return not wgsl.exit_code and re.search(r"\bf64\b", re.sub("//.*", "", wgsl.output))


def hlsl():
    files, refused, failures = {}, 0, []
    for line in _lines():
        with tempfile.TemporaryDirectory() as folder:
            done = _run(line, "-o", str(Path(folder, "out.hlsl")))
            written = sorted(Path(folder).iterdir())
            for path in written:
                files.setdefault(path.read_text(), f"gpufma {line}: {path.name}")
        if done.exit_code == 1 and _needs_f64(line):
            refused += 1
        elif done.exit_code or not written:
            failures.append(f"gpufma {line} wrote no HLSL: {done.output}")
    return Exports(files, refused, failures)
