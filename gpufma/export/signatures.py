"""Traces a function for export: every argument is a run-time value of a stated type."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias, cast

import numpy.typing as npt

from gpufma.algorithms.double_word import DoubleWord
from gpufma.array import operations
from gpufma.array.casting import astype
from gpufma.array.feeding import feed
from gpufma.array.kernel import Kernel
from gpufma.core.types import FLOAT64, INDEX, MASK, Type, type_of
from gpufma.ir.feeds import FromArray
from gpufma.ir.pairs import DTypeLike, Pair, PairType, type_tree
from gpufma.ir.program import Program
from gpufma.ir.tracing import trace_function
from gpufma.ir.trees import leaves, rebuild
from gpufma.ops import PUBLIC
from gpufma.ops.arithmetic import ADD, DIVIDE, MULTIPLY, SQRT, SUBTRACT
from gpufma.ops.comparisons import EQUAL, LESS

Function: TypeAlias = Callable[..., object]
# One for all arguments, one for each, or a mapping from their names.
DTypes: TypeAlias = DTypeLike | Sequence[DTypeLike] | Mapping[str, DTypeLike]

# Those of gpufma's own names that can be exported.
BUILT_IN: dict[str, Function] = {
    **{name: getattr(operations, name) for name in PUBLIC},
    "astype": astype,
    "DoubleWord": DoubleWord,
}
# What exporting the class DoubleWord stands for, beside its conversions.
_PAIR_OPERATIONS = (ADD, SUBTRACT, MULTIPLY, DIVIDE, SQRT, LESS, EQUAL)


class Source(NamedTuple):
    """Where an input of the program comes from."""

    position: int | None  # among the parameters' words
    bits: int  # if there is no position


class Exported(NamedTuple):
    name: str  # such as fma_f32
    parameters: dict[str, Type | Pair]  # each one's type, or a pair of types
    result: object  # likewise, or nested tuples
    program: Program
    sources: list[Source]


def identifier(text: str, what: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text):
        raise ValueError(
            f"{what} must be ASCII letters, digits and _, and start with a letter, not {text!r}"
        )
    return text


def _type_of(dtype: object) -> Type | PairType:
    if isinstance(dtype, PairType):
        return dtype
    return (
        INDEX
        if dtype is int or (isinstance(dtype, str) and dtype == "int")
        else type_of(cast("npt.DTypeLike", dtype))
    )


def _parameter_names(function: Function, count: int | None) -> list[str]:
    """Those that have no default; `count` says how many `*args` stands for."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL and p.default is p.empty]
    if isinstance(function, Kernel) and (unset := set(names) & set(function.static)):
        raise ValueError(
            f"give the static argument {min(unset)!r} a value, with functools.partial or a default"
        )
    if isinstance(function, Kernel) and function.tables:
        raise ValueError(
            f"an include binds no buffer, so it cannot read the table {function.tables[0]!r}; read "
            "its entries in your own shader, and pass them as arguments"
        )
    if count is not None and any(p.kind is p.VAR_POSITIONAL for p in parameters):
        names += [f"x{k}" for k in range(len(names), count)]
    return names


def _name_of(function: Function) -> str:
    name = _name_of(function.func) if isinstance(function, partial) else function.__name__
    return identifier(name.strip("_<>"), "an exported function's name")


def _argument_types(function: Function, dtype: DTypes) -> dict[str, Type | PairType]:
    if isinstance(dtype, PairType) or not isinstance(dtype, list | tuple | Mapping):
        if function is astype:
            raise ValueError("for astype, give dtype the source's format and the target's")
        types = dict.fromkeys(_parameter_names(function, None), _type_of(dtype))
        for op in (op for op in PUBLIC.values() if BUILT_IN[op.name] is function):
            fixed = zip(types, op.operand_types(FLOAT64))
            types |= {key: element for key, element in fixed if element is not FLOAT64}
        return types
    names = _parameter_names(function, len(dtype))
    if len(dtype) != len(names) or (isinstance(dtype, Mapping) and set(dtype) != set(names)):
        raise ValueError(
            f"{_name_of(function)} takes {', '.join(names)}; "
            "give dtype one format, or one for each of these"
        )
    given = dict(dtype.items() if isinstance(dtype, Mapping) else zip(names, dtype))
    return {key: _type_of(given[key]) for key in names}


def _traced(name: str, function: Function, types: dict[str, Type | PairType]) -> Exported:
    parameters = {key: type_tree(element) for key, element in types.items()}
    trees = list(parameters.values())
    traced = trace_function(lambda *words: function(*rebuild(trees, iter(words))), leaves(trees))
    sources = [
        Source(origin.position if isinstance(origin, FromArray) else None, int(bits))
        for origin, bits in zip(traced.main.feeds, feed(traced, [0] * len(leaves(trees))))
    ]
    suffixes = {t.suffix: None for t in types.values() if t not in (MASK, INDEX)}
    return Exported("_".join([name, *suffixes]), parameters, traced.result, traced.program, sources)


def _conversion(source: Type | PairType, target: Type | PairType) -> Exported:
    exported = _traced("astype", lambda x: astype(x, target.dtype), {"x": source})
    return exported._replace(name=f"{exported.name}_{target.suffix}")


def trace_for_export(function: Function, dtype: DTypes) -> Iterator[Exported]:
    """One for a function, and several for the class `DoubleWord`."""
    if isinstance(function, type) and issubclass(function, DoubleWord):
        pair = dtype if isinstance(dtype, PairType) else function[dtype]  # type: ignore[index]
        for op in _PAIR_OPERATIONS:
            yield from trace_for_export(BUILT_IN[op.name], pair)
        yield from (_conversion(FLOAT64, pair), _conversion(pair, FLOAT64))
    elif not callable(function):
        raise TypeError(f"wgsl takes gpufma's functions and kernels, not {function!r}")
    elif function is astype:
        yield _conversion(*_argument_types(function, dtype).values())
    else:
        yield _traced(_name_of(function), function, _argument_types(function, dtype))
