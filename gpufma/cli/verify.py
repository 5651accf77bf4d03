"""`gpufma verify`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TextIO

import click

from gpufma.cli import common
from gpufma.core.rounding import RoundingName
from gpufma.core.types import NUMBERS, format_of
from gpufma.diagnostics import sweep, testfloat
from gpufma.diagnostics.tally import Tally
from gpufma.placement.device import Device
from gpufma.placement.selection import get_device


def _sweep(tally: Tally, device: Device, names: Sequence[str], count: int, seed: int) -> None:
    checks = {NUMBERS[name]: list(sweep.checks(device, NUMBERS[name])) for name in names}
    with common.progress("verify", count * sum(map(len, checks.values()))) as advance:
        for fmt, own in checks.items():
            for cases in sweep.run(tally, fmt, own, count, seed):
                advance(cases)


@click.command()
@click.argument("file", required=False, type=click.File(encoding="utf-8-sig"))
@common.device_option
@click.option(
    "--dtype", "dtypes", type=click.Choice(list(NUMBERS)), multiple=True, help="Default: all."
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
    rounding: RoundingName,
    as_json: bool,
) -> None:
    """Check every operation bit for bit, and exit with 1 on any mismatch.

    With FILE, or - for a pipe, check the cases that Berkeley TestFloat's testfloat_gen wrote, under
    --rounding, instead.
    """
    device, tally = get_device(spec), Tally()
    if file is not None:
        named = testfloat.function_named(function) if function else None
        with common.progress("verify", None) as advance:
            for batch in testfloat.read(file, named, format_of(dtypes[0]) if dtypes else None):
                testfloat.check(tally, batch, device, rounding)
                advance(len(batch.lines))
    elif function is not None or rounding != "nearest_even":
        raise click.UsageError(
            "--function and --rounding describe a FILE; give one, or - for a pipe"
        )
    else:
        _sweep(tally, device, dtypes or list(NUMBERS), count, seed)
    if as_json:
        about = {
            "device": common.describe(device),
            "seed": None if file else seed,
            "passed": not tally.mismatches,
        }
        click.echo(json.dumps(about | asdict(tally), indent=2))
    else:
        for example in tally.examples:
            click.echo(example)
        click.echo(
            f"{tally.mismatches:,} mismatches in {tally.checked:,} results "
            f"on {common.describe(device)}"
        )
    raise SystemExit(1 if tally.mismatches else 0)
