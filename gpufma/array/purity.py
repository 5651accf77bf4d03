"""Functions and classes of other libraries whose results depend on their arguments alone.

Whatever is not listed makes a kernel be traced at every call. So nothing here may reach attributes
by a computed name, read a file, a clock or a setting, or keep state.
"""

from __future__ import annotations

import builtins
import fractions
import functools
import itertools
import math
import operator
import types
from collections.abc import Iterator
from functools import cache

import numpy as np

_BUILTINS = """abs all any bool dict divmod enumerate filter float int isinstance len list map max
    min next iter pow range reversed round slice sorted sum super tuple zip NotImplemented
    AssertionError IndexError KeyError NotImplementedError RuntimeError TypeError ValueError"""
_NUMPY = """arange array asarray astype dtype finfo full linspace ndim ones poly polyval prod shape
    size sum where zeros"""
_ITERTOOLS = "accumulate chain combinations islice pairwise product repeat"


def _known() -> Iterator[object]:
    yield from (fractions.Fraction, functools.partial, functools.reduce)
    for module, names in ((builtins, _BUILTINS), (np, _NUMPY), (itertools, _ITERTOOLS)):
        yield from (getattr(module, name) for name in names.split())
    for module in (math, operator):
        yield from (x for x in vars(module).values() if isinstance(x, types.BuiltinFunctionType))
    yield from (x for x in vars(np).values() if isinstance(x, np.ufunc))


@cache
def _by_identity() -> dict[int, object]:
    return {id(x): x for x in _known()}


def is_pure(value: object) -> bool:
    if id(value) in _by_identity():
        return True
    if isinstance(value, type) and issubclass(value, np.generic):
        return value.__module__ in ("numpy", "ml_dtypes")
    if isinstance(value, type):
        return value.__module__.partition(".")[0] == "gpufma"
    # Our own functions keep no state that a trace can see, but may close over the user's.
    return (
        isinstance(value, types.FunctionType)
        and value.__globals__.get("__name__", "").startswith("gpufma.")
        and (value.__module__ == "gpufma" or not value.__closure__)
    )
