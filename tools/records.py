"""Writes what follows from the operations' records: `python -m tools.records`."""

import re
from pathlib import Path

from gpufma.ops import PUBLIC

ROOT = Path(__file__).parent.parent
_SIGNATURES = {
    (1, 1): "Unary",
    (2, 1): "Binary",
    (3, 1): "Ternary",
    (1, 2): "UnaryWithTwoResults",
    (2, 2): "TwoResults",
}
_HEADER = '''\
"""The elementwise functions, declared for editors. `python -m tools.records` writes this file."""

from typing import Never

from gpufma.array.elementwise import public
from gpufma.array.hints import (
    Binary,
    OfOneArray,
    RoundingName,
    Ternary,
    TwoResults,
    Unary,
    UnaryWithTwoResults,
)

'''
_TABLE = re.compile(r"(?<=<!-- operations -->\n)(\|.*\n)*")


def _declaration(op):
    if op.name == "clip":  # whose bounds are optional
        return 'clip: OfOneArray[...] = public("clip")\n'
    signature = _SIGNATURES[len(op.parameters), op.results]
    mode = "RoundingName" if op.rounded else "Never"
    return f'{op.name}: {signature}[{mode}] = public("{op.name}")\n'


def _row(op):
    parameters = ", ".join([*op.parameters, *["rounding="] * op.rounded])
    summary = " ".join(op.doc.split("\n\n")[0].split()).replace("|", r"\|")
    return f"| `{op.name}({parameters})` | {summary} |\n"


def generated():
    """The text that each file should have."""
    api = ROOT / "docs/api.md"
    table = "| function | result |\n|---|---|\n" + "".join(map(_row, PUBLIC.values()))
    return {
        ROOT / "gpufma/array/operations.py": _HEADER + "".join(map(_declaration, PUBLIC.values())),
        api: _TABLE.sub(lambda _: table, api.read_text(encoding="utf-8")),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
