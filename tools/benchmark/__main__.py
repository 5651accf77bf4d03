"""Usage: python -m tools.benchmark [SUITE ...] [--device SPEC]"""

import click

import gpufma

from . import core, reductions
from .timing import Table

SUITES = {
    "fma": core.fma,
    "kernels": core.kernels,
    "reductions": reductions.reductions,
    "first-call": core.first_call,
}


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--device", "spec", help="As for gpufma.get_device.")
def main(suites, spec):
    """Measure speeds as ratios, side by side in one run. With no SUITES, run all."""
    device = gpufma.get_device(spec)
    if device.kind == "host":
        raise click.UsageError("the benchmark needs an adapter; see `gpufma probe`")
    kind = "a software renderer" if device.kind == "software" else "a GPU"
    print(f"{device.name}, {device.backend}, {device.driver}: {kind}")
    table = Table()
    for name in suites or SUITES:
        print(f"\n{name}")
        SUITES[name](table, device)
    print(f"\n{sum(row['missed'] for row in table.rows)} targets missed")


main()
