"""Usage: python -m tools.benchmark [SUITE ...] [--device SPEC]"""

import click

import gpufma
from gpufma.core.types import FORMATS

from . import compiling, core, gpu, host, include, overheads, programs, reductions, sweep
from .timing import Table

SUITES = {
    "memory": overheads.memory,
    "fma": core.fma,
    "kernels": core.kernels,
    "host": host.host,
    "reductions": reductions.reductions,
    "host-programs": programs.host_programs,
    "programs": programs.programs,
    "first-call": core.first_call,
    "compiling": compiling.compiling,
    "include": include.include,
    "overheads": overheads.overheads,
    "gpu": gpu.gpu,
    "wrong-bits": gpu.wrong_bits,
    "inputs": sweep.inputs,
    "operations": sweep.operations,
    "interfaces": sweep.interfaces,
}


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--device", "spec", help="As for gpufma.get_device.")
@click.option("--operation", "operations", multiple=True, help="Narrow the sweeps.")
@click.option(
    "--dtype", "formats", multiple=True, type=click.Choice(list(FORMATS)), help="Likewise."
)
@click.option("--size", "sizes", multiple=True, type=int, help="Likewise.")
def main(suites, spec, operations, formats, sizes):
    """Measure speeds as ratios, side by side in one run. With no SUITES, run all."""
    device = gpufma.get_device(spec)
    if device.kind == "host":
        raise click.UsageError("the benchmark needs an adapter; see `gpufma probe`")
    kind = "a software renderer" if device.kind == "software" else "a GPU"
    print(f"{device.name}, {device.backend}, {device.driver}: {kind}")
    table = Table(operations, formats or tuple(FORMATS), sizes)
    for name in suites or SUITES:
        print(f"\n{name}")
        SUITES[name](table, device)
    print(f"\n{sum(row['missed'] for row in table.rows)} targets missed")


main()
