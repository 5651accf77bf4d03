"""One record for each elementwise operation. Every module here is searched for them."""

from __future__ import annotations

import importlib
import pkgutil

from gpufma.ops.record import Operation

_MODULES = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]

OPERATIONS = {
    found.name: found
    for module in _MODULES
    for found in vars(module).values()
    if isinstance(found, Operation)
}
PRIMITIVES = [op for op in OPERATIONS.values() if op.definition is None]
PUBLIC = {name: op for name, op in sorted(OPERATIONS.items()) if op.public}
BY_UFUNC = {alias: op for op in OPERATIONS.values() for alias in op.numpy}


def named(name: str) -> Operation:
    """Pickles refer to an operation through this."""
    return OPERATIONS[name]
