"""How a leg ends."""

import sys
import textwrap
import time

_SHOWN = 10
_STARTED = time.monotonic()


def conclude(leg, summary, failures):
    for failure in failures[:_SHOWN]:
        print(f"- {textwrap.indent(failure.strip()[:1500], '  ').lstrip()}")
    outcome = f"FAILED {len(failures)} checks" if failures else "passed"
    print(f"{leg} {outcome} in {time.monotonic() - _STARTED:.0f} s: {summary}")
    sys.exit(1 if failures else 0)
