"""`gpufma probe`."""

from __future__ import annotations

import json

import click
from rich.console import Console

from gpufma.cli.common import device_option, json_option
from gpufma.diagnostics import report, report_text
from gpufma.placement.selection import devices


@click.command()
@json_option
@device_option
@click.option("--all", "every", is_flag=True, help="Probe every adapter.")
def probe(as_json: bool, spec: str | None, every: bool) -> None:
    """Show what the driver does to floating-point code, and which variants gpufma uses."""
    if every and spec is not None:
        raise click.UsageError("give --device or --all, not both")
    found = report.probe((devices()[:-1] or None) if every else spec).to_dict()
    if as_json:
        click.echo(json.dumps(found, indent=2))
    else:
        report_text.show(found, Console())
