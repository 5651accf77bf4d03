"""Tells whether a kernel's earlier trace still holds, by what its function can see."""

from __future__ import annotations

import dis
import types
from enum import Enum
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gpufma.program.scalars import float_bits

_STABLE_PACKAGES = frozenset(
    {"builtins", "functools", "gpufma", "math", "ml_dtypes", "numpy", "operator"}
)
_LITERALS = frozenset({int, bool, str, bytes, range, type(None), type(...)})
# Ways to reach state that no name of the function stands for.
_UNTRACKABLE = frozenset({"__import__", "eval", "globals", "load", "loadtxt", "open", "random"})
_MAX_ITEMS = 4096


class Opaque(Exception):
    """The value could change without a trace, so the kernel must be traced at every call."""


@lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[str, ...]:
    """The globals that `code` reads, and each of `_UNTRACKABLE` that it uses."""
    own = {
        step.argval if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") else "__import__"
        for step in dis.get_instructions(code)
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME")
    }
    inner = (_names(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return tuple(sorted(own.union(_UNTRACKABLE.intersection(code.co_names), *inner)))


def _is_stable(module: str | None) -> bool:
    parts = (module or "").split(".")
    return parts[0] in _STABLE_PACKAGES and "random" not in parts


def snapshot(value: Any, within: tuple[int, ...] = ()) -> Any:
    """A key that differs whenever `value`, or anything that it refers to, does."""
    kind = type(value)
    if kind is float:
        return kind, float_bits(value)
    if kind in _LITERALS or isinstance(value, Enum | np.dtype):
        return kind, value
    if id(value) in within:
        return within.index(id(value))
    within = (*within, id(value))
    if kind in (tuple, list, dict) and len(value) <= _MAX_ITEMS:
        return kind, *[
            snapshot(item, within) for item in (value.items() if kind is dict else value)
        ]
    if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        if value.size <= _MAX_ITEMS:
            return kind, value.dtype, value.shape, value.tobytes()
    elif kind is partial:
        return snapshot((value.func, value.args, value.keywords), within)
    elif kind is types.FunctionType and not (
        _is_stable(value.__globals__.get("__name__")) and not value.__closure__
    ):
        return _function(value, within)
    elif kind.__module__ == "gpufma.array.kernel":
        return snapshot(value.function, within)
    elif (
        kind is np.ufunc
        or (
            kind in (types.FunctionType, types.BuiltinFunctionType, type, type(np.where))
            and _is_stable(value.__module__)
        )
        or (kind is types.ModuleType and _is_stable(value.__name__))
    ):
        return value
    raise Opaque


def _function(function: Any, within: tuple[int, ...]) -> Any:
    names, scope = _names(function.__code__), function.__globals__
    if not _UNTRACKABLE.isdisjoint(names):
        raise Opaque
    try:
        seen = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # a cell that is not filled yet
        raise Opaque from None
    if not _is_stable(scope.get("__name__")):
        seen += [scope.get(name) for name in names]
    seen += [function.__defaults__, function.__kwdefaults__, function.__dict__ or None]
    return function.__code__, *[snapshot(value, within) for value in seen]
