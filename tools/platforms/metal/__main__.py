from .. import dispatched, naga
from ..verdict import conclude
from . import kernel, standin


def main():
    naga.require()
    adapter = standin.Adapter(kernel.find_clang())
    shaders, failures = dispatched.record(adapter, standin.Device)
    summary = f"{len(shaders)} shaders, of which Clang built and ran {len(adapter.dispatched)}"
    # gpufma shortens a compiler's message, so the adapter's own record of it comes first.
    conclude("metal", summary, adapter.refusals + failures)


main()
