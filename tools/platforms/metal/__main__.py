from .. import dispatched, naga
from ..verdict import conclude
from . import kernel, standin


def main():
    naga.require()
    adapter = standin.Adapter(kernel.find_clang())
    shaders, failures = dispatched.record(adapter, standin.Device)
    # gpufma falls back in silence when a shader is refused, so the adapter keeps count.
    failures += adapter.refusals
    with_u64 = sum("ulong" in built.source for built in adapter.dispatched)
    if not with_u64:
        failures.append("no shader that ran uses u64")
    summary = (
        f"{len(shaders)} shaders; Clang built and ran {len(adapter.dispatched)}, "
        f"{with_u64} of them with u64"
    )
    conclude("metal", summary, failures)


main()
