"""Traces a function for export: every argument is a run-time value of a stated type."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from gpufma.array import call, operations
from gpufma.array.kernel import Kernel
from gpufma.core.types import INDEX, MASK, Type, type_of
from gpufma.ir.program import Program
from gpufma.ir.structure import Pair, PairType, leaves, rebuild
from gpufma.ir.tracing import trace_function

_PAIR_OPERATIONS = ("add", "subtract", "multiply", "divide", "sqrt", "less", "equal")


class Exported(NamedTuple):
    name: str  # such as fma_f32
    parameters: dict[str, Any]  # each one's type, or a pair of types
    result: Any  # likewise, or nested tuples
    program: Program
    # For each of the program's inputs: the position among the parameters' words, or else its bits.
    sources: list[tuple[int | None, int]]


def identifier(text: str, what: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text):
        raise ValueError(
            f"{what} must be ASCII letters, digits and _, and start with a letter, not {text!r}"
        )
    return text


def _type_of(dtype: Any) -> Type | PairType:
    if isinstance(dtype, PairType):
        return dtype
    return INDEX if dtype in (int, "int") else type_of(dtype)


def _parameter_names(function: Callable[..., Any], count: int | None) -> list[str]:
    """Those that have no default; `count` says how many `*args` stands for."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL and p.default is p.empty]
    if isinstance(function, Kernel) and (unset := set(names) & set(function.static)):
        raise ValueError(
            f"give the static argument {min(unset)!r} a value, with functools.partial or a default"
        )
    if count is not None and any(p.kind is p.VAR_POSITIONAL for p in parameters):
        names += [f"x{k}" for k in range(len(names), count)]
    return names


def _name_of(function: Any) -> str:
    name = _name_of(function.func) if isinstance(function, partial) else function.__name__
    return identifier(name.strip("_<>"), "an exported function's name")


def _traced(
    name: str, function: Callable[..., Any], types: dict[str, Any], extra: Sequence[Any] = ()
) -> Exported:
    parameters = {
        key: t.pair._from_words(t.word, t.word) if isinstance(t, PairType) else t
        for key, t in types.items()
    }
    shapes = list(parameters.values())
    traced = trace_function(lambda *words: function(*rebuild(shapes, iter(words))), leaves(shapes))
    values = call.feed(traced, [0] * len(leaves(shapes)))
    sources = [
        (f.position if f.origin == "array" else None, int(x)) for f, x in zip(traced.feeds, values)
    ]
    suffixes = {t.suffix: None for t in types.values() if t not in (MASK, INDEX)}
    full_name = "_".join([name, *suffixes, *(t.suffix for t in extra)])
    return Exported(full_name, parameters, traced.result, traced.program, sources)


def _conversion(source: Any, target: Any) -> Exported:
    dtype = target if isinstance(target, PairType) else target.dtype
    return _traced("astype", lambda x: operations.astype(x, dtype), {"x": source}, [target])


def trace_for_export(function: Any, dtype: Any) -> Iterator[Exported]:
    """`dtype` is one for all arguments, one for each, or a mapping from their names."""
    if isinstance(function, type) and issubclass(function, Pair):
        pair = dtype if isinstance(dtype, PairType) else function[dtype]  # type: ignore[index]
        for name in _PAIR_OPERATIONS:
            yield from trace_for_export(getattr(operations, name), pair)
        yield from (_conversion(*ends) for ends in [(type_of("f8"), pair), (pair, type_of("f8"))])
        return
    if not callable(function):
        raise TypeError(f"wgsl takes gpufma's functions and kernels, not {function!r}")
    several = isinstance(dtype, list | tuple | Mapping) and not isinstance(dtype, PairType)
    name, names = _name_of(function), _parameter_names(function, len(dtype) if several else None)
    if not several:
        types = dict.fromkeys(names, _type_of(dtype)) | (
            {"mask": MASK} if function is operations.where else {}
        )
    elif len(dtype) != len(names) or (isinstance(dtype, Mapping) and set(dtype) != set(names)):
        raise ValueError(
            f"{name} takes {', '.join(names)}; give dtype one format, or one for each of these"
        )
    else:
        types = {
            key: _type_of(dtype[key if isinstance(dtype, Mapping) else k])
            for k, key in enumerate(names)
        }
    if function is not operations.astype:
        yield _traced(name, function, types)
    elif several:
        yield _conversion(*types.values())
    else:
        raise ValueError("for astype, give dtype the source's format and the target's")
