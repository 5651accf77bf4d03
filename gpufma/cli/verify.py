"""`gpufma verify`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TextIO

import click
import numpy as np

import gpufma
from gpufma.array.operands import from_host
from gpufma.cli import common
from gpufma.core import cases
from gpufma.core.types import FORMATS, MASK, Bits, Format
from gpufma.diagnostics import sweep, testfloat
from gpufma.ir.structure import leaves
from gpufma.placement.device import Device, Host

_BATCH = 1 << 18
_SHOWN = 20
_REFERENCE = Host(integers_only=True)


def _hex(bits: Bits, place: int) -> str:
    return f"{int(bits[place]):#0{2 + 2 * bits.itemsize}x}"


@dataclass
class Tally:
    checked: int = 0
    mismatches: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)

    def compare(
        self, name: str, operands: Bits, actual: Any, expected: Bits, lines: Sequence[int] = ()
    ) -> None:
        got = from_host(actual)[0]
        wrong = np.flatnonzero(got != expected)
        self.checked += len(got)
        self.mismatches += len(wrong)
        for place in wrong[: _SHOWN - len(self.examples)].tolist():
            self.examples.append(
                {
                    "check": f"line {lines[place]}: {name}" if lines else name,
                    "operands": [_hex(row, place) for row in operands],
                    "got": _hex(got, place),
                    "expected": _hex(expected, place),
                }
            )


def _run_check(tally: Tally, check: sweep.Check, fmt: Format, rows: Bits) -> None:
    rows, variant = rows[: check.arity], check.device.variant
    expected = check.function(*rows.view(fmt.dtype), device=_REFERENCE)
    # A guard speaks for a whole packet, so there each case fills one, and the lanes take turns.
    copies = 16 // fmt.itemsize if check.elementwise and variant in ("native", "widened") else 1
    actual = check.function(*np.repeat(rows, copies, axis=1).view(fmt.dtype), device=check.device)
    name = f"{fmt} {check.name}" + f", {variant}" * (variant != "auto")
    for got, wanted in zip(leaves(actual), leaves(expected)):
        places = np.arange(len(wanted))
        tally.compare(name, rows, got[places * copies + places % copies], from_host(wanted)[0])


def _sweep(tally: Tally, device: Device, names: Sequence[str], count: int, seed: int) -> None:
    checks = {FORMATS[name]: list(sweep.checks(device, FORMATS[name])) for name in names}
    with common.progress("verify", count * sum(map(len, checks.values()))) as advance:
        for fmt, own in checks.items():
            for batch, start in enumerate(range(0, count, _BATCH)):
                rows = cases.hard(fmt, min(_BATCH, count - start), seed + (batch << 32))
                for check in own:
                    _run_check(tally, check, fmt, rows)
                    advance(rows.shape[1])


def _replay(tally: Tally, device: Device, batches: Any, rounding: str) -> None:
    with common.progress("verify", None) as advance:
        for (op, _, source, result), lines, operands, expected in batches:
            extra = [result.dtype] if op == "astype" else []
            options = {} if result is MASK else {"rounding": rounding}
            actual = getattr(gpufma, op)(
                *operands.view(source.dtype), *extra, **options, device=device
            )
            tally.compare(f"{source} {op} {rounding}", operands, actual, expected, lines)
            advance(len(lines))


@click.command()
@click.argument("file", required=False, type=click.File(encoding="utf-8-sig"))
@common.device_option
@click.option(
    "--dtype", "dtypes", type=common.FORMAT_NAMES, multiple=True, help="Default: all four."
)
@click.option(
    "--count",
    type=click.IntRange(min=1),
    default=20_000,
    show_default=True,
    help="Cases for each check.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option(
    "--function", metavar="NAME", help="What FILE tests, in TestFloat's words; default: mulAdd."
)
@common.rounding_option
@common.json_option
def verify(
    file: TextIO | None,
    spec: str | None,
    dtypes: tuple[str, ...],
    count: int,
    seed: int,
    function: str | None,
    rounding: str,
    as_json: bool,
) -> None:
    """Check every operation bit for bit, and exit with 1 on any mismatch.

    With FILE, or - for a pipe, check the cases that Berkeley TestFloat's testfloat_gen wrote, under
    --rounding, instead.
    """
    device, tally = gpufma.get_device(spec), Tally()
    if file is not None:
        named = testfloat.function_named(function) if function else None
        _replay(
            tally,
            device,
            testfloat.read(file, named, FORMATS[dtypes[0]] if dtypes else None),
            rounding,
        )
    elif function is not None or rounding != "nearest_even":
        raise click.UsageError(
            "--function and --rounding describe a FILE; give one, or - for a pipe"
        )
    else:
        _sweep(tally, device, dtypes or list(FORMATS), count, seed)
    if as_json:
        about = {
            "device": common.describe(device),
            "seed": None if file else seed,
            "passed": not tally.mismatches,
        }
        click.echo(json.dumps(about | asdict(tally), indent=2))
    else:
        for example in tally.examples:
            click.echo(
                "{check}: {0} gave {got}, expected {expected}".format(
                    " ".join(example["operands"]), **example
                )
            )
        click.echo(
            f"{tally.mismatches:,} mismatches in {tally.checked:,} results "
            f"on {common.describe(device)}"
        )
    raise SystemExit(1 if tally.mismatches else 0)
