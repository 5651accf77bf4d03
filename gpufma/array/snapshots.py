"""Tells whether a kernel's earlier trace still holds, by the value of all that it can see.

A function sees its globals, its closure and its defaults; and of any module, class or object among
those, the attributes whose names occur in the code that was found. Anything of a kind that is not
known to be immutable or compared in full makes the snapshot fail.
"""

from __future__ import annotations

import abc
import array
import dataclasses
import dis
import enum
import itertools
import operator
import types
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpufma.array.handle import Handle
from gpufma.array.purity import is_pure
from gpufma.core.scalars import float_bits
from gpufma.ir.literals import Origins
from gpufma.ir.pairs import Pair, PairType

Result = TypeVar("Result")

_CONSTANTS = frozenset({bool, str, bytes, range, type(None), type(...)})
_MAX_ITEMS = 4096
_SHORT = 4  # a longer sequence of numbers is a table, and no set of settings
_MISSING = object()
_PARTS = ("__code__", "__defaults__", "__kwdefaults__", "__dict__")
_WATCHED = frozenset({types.FunctionType, types.ModuleType, tuple, list, dict, frozenset, set})
_HEAP_TYPE = 1 << 9  # the flag of a class that was made at run time, as all of Python's are
_READS_GLOBAL = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
# These reach state by no name that the code shows.
_UNTRACKED_STEPS = frozenset({"IMPORT_NAME", "MATCH_CLASS"})
_HARMLESS_SPECIAL_NAMES = frozenset({"__init__", "__name__", "__call__"})

# Python calls special methods unnamed. Those that make an object count only if its class is seen,
# and those that write, print or pickle it do not count.
_CONSTRUCTORS = frozenset({"__new__", "__init__", "__post_init__"})
_UNOBSERVED = frozenset({
    "__setattr__", "__delattr__", "__del__", "__repr__", "__str__", "__format__", "__reduce__",
    "__getstate__", "__setstate__", "__getnewargs__", "__replace__", "__init_subclass__",
    "__class_getitem__", "__annotate_func__",
})  # fmt: skip
_COMPARISONS = frozenset({"__eq__", "__hash__", "__lt__", "__le__", "__gt__", "__ge__"})
_PLAIN_BASES = frozenset({object, tuple, abc.ABC, typing.Generic})
_ENUM_BASES = frozenset({enum.Enum, enum.ReprEnum, enum.IntEnum, enum.StrEnum, int, float, str})


class Wrapper:
    """Calling it while tracing does no more than call its function."""

    function: Callable[..., object]


class _Opaque(Exception):
    """The value could change without a trace."""


class _Names(NamedTuple):
    globals: tuple[str, ...]
    attributes: tuple[str, ...]


@lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> _Names | None:
    """What `code` and the functions within it read; None if that cannot be told."""
    steps = list(dis.get_instructions(code))
    if any(step.opname in _UNTRACKED_STEPS for step in steps):
        return None
    names = {step.argval for step in steps if step.opname in _READS_GLOBAL}
    attributes = {
        step.argval for step in steps if step.opcode in dis.hasname and "GLOBAL" not in step.opname
    }
    for inner in (_names(c) for c in code.co_consts if isinstance(c, types.CodeType)):
        if inner is None:
            return None
        names.update(inner.globals)
        attributes.update(inner.attributes)
    special = {name for name in attributes if name.startswith("__")} - _HARMLESS_SPECIAL_NAMES
    if special or "format" in attributes:  # str.format reads attributes too
        return None
    return _Names(tuple(sorted(names)), tuple(sorted(attributes)))


def _constants(code: types.CodeType) -> Iterator[object]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _constants(constant)
        else:
            yield from constant if isinstance(constant, tuple) else [constant]


def _sees_only_fields(method: object, fields: Iterable[str]) -> bool:
    """As the comparisons and hashes do that `dataclass` writes."""
    code = getattr(method, "__code__", None)
    names = code.co_names if code is not None and code.co_name in _COMPARISONS else None
    return names is not None and set(names) <= {"__class__", "NotImplemented", "hash", *fields}


def _has_items(items: Collection[object], earlier: tuple[object, ...]) -> bool:
    return len(items) == len(earlier) and all(map(operator.is_, items, earlier))


class Snapshot:
    """Of a function. `is_complete` is false if it can see something that `key` does not cover."""

    def __init__(self, function: object) -> None:
        self.key: list[object] = []
        self.is_complete = True
        self._settings: list[object] = []
        self._settled: list[Iterable[object]] = []
        self._seen: dict[int, int] = {}
        self._alive: list[object] = []  # so that no id is used twice
        self._attributes: dict[str, None] = {}
        self._namespaces: list[Mapping[str, object]] = []
        # Each read that could give something else next time: a function and its arguments, and what
        # it gave. None once something was seen whose changes those would miss.
        self._reads: list[tuple[object, ...]] | None = []
        self._results: list[object] = []
        self.visit(function)

    @property
    def can_hold(self) -> bool:
        return self.is_complete and self._reads is not None

    def holds(self) -> bool:
        """If it `can_hold`: whether a new snapshot is sure to be the same. This is much quicker."""
        again = itertools.starmap(operator.call, self._reads or ())
        try:
            return all(map(operator.is_, again, self._results))
        except ValueError:  # a cell was emptied
            return False

    def _read(self, function: Callable[..., Result], *arguments: object) -> Result:
        result = function(*arguments)
        if self._reads is not None:
            self._reads.append((function, *arguments))
            self._results.append(result)
        return result

    def _watch_items(self, items: Collection[object]) -> None:
        self._read(_has_items, items, tuple(items))

    def origins(self) -> Origins:
        codes = [part for part in self.key if isinstance(part, types.CodeType)]
        settled = [*self._settled, *map(_constants, codes)]
        derives = not self.is_complete or any(type(x) is not int for x in self._settings)
        numbers = frozenset(id(number) for numbers in settled for number in numbers)
        return Origins(frozenset(map(id, self._settings)), numbers, derives)

    def visit(self, value: Any) -> None:
        kind = type(value)
        if kind is float or kind is int or kind is Fraction:
            self._settings.append(value)
            self.key.append((kind, float_bits(value) if kind is float else value))
        elif kind in _CONSTANTS or value is _MISSING:
            self.key.append((kind, value))
        elif id(value) in self._seen:
            self.key.append(self._seen[id(value)])
        elif kind is PairType or is_pure(value) or isinstance(value, np.dtype):
            self.key.append((kind, value))
        elif self.is_complete:  # after that, going on could only walk through whole libraries
            self._seen[id(value)] = len(self._seen)
            self._alive.append(value)
            self.key.append(kind)
            try:
                self._parts(value, kind)
            except (_Opaque, RecursionError):
                self.is_complete = False

    def _each(self, items: Iterable[object]) -> None:
        for item in items:
            self.visit(item)
        self.key.append(None)

    def _parts(self, value: Any, kind: type) -> None:
        if kind not in _WATCHED and not isinstance(value, Wrapper):
            self._reads = None
        if kind is types.FunctionType:
            self._function(value)
        elif kind is types.ModuleType:
            # Ours and NumPy's load names at first use, and then hold them as others do.
            if self._read(vars(value).get, "__getattr__") and value.__name__ not in (
                "gpufma",
                "numpy",
            ):
                raise _Opaque
            settings = len(self._settings)
            self._namespace(vars(value))
            if value.__name__ in ("math", "numpy"):  # pi is no setting
                self._settled.append(self._settings[settings:])
                del self._settings[settings:]
        elif kind in (tuple, list, dict, frozenset, set):
            if len(value) > _MAX_ITEMS:
                raise _Opaque
            for items in (value, value.values()) if kind is dict else (value,):
                self._watch_items(items)
            if kind is not dict and len(value) > _SHORT and set(map(type, value)) == {float}:
                self._settled.append(value)
                self.key.append(array.array("d", value).tobytes())
            else:
                self._each(value.items() if kind is dict else value)
        elif kind is np.ndarray or isinstance(value, np.generic):
            if value.size > _MAX_ITEMS or value.dtype.hasobject:
                raise _Opaque
            self._settings += [value] * (value.size <= _SHORT)
            self.key.append((value.dtype, value.shape, value.tobytes()))
        elif kind is partial:
            self._each((value.func, value.args, value.keywords))
            self._namespace(vars(value))
        elif kind is types.MethodType:
            self._each((value.__func__, value.__self__))
        elif kind is types.SimpleNamespace:
            self._each([vars(value)])
        elif isinstance(value, Wrapper):
            self.visit(self._read(getattr, value, "function"))
            self._namespace(self._read(vars, value))
        elif isinstance(value, Pair):
            self._each((value.hi, value.lo))
        elif kind is property:
            self.visit(value.fget)
        elif kind is staticmethod:
            self.visit(value.__func__)
        elif isinstance(value, type):
            self._class(value, constructed=True)
        else:
            self._instance(value)

    def _function(self, function: types.FunctionType) -> None:
        code, defaults, keywords, own = (self._read(getattr, function, name) for name in _PARTS)
        names = _names(code)
        if names is None:
            raise _Opaque
        try:
            values = [
                self._read(getattr, cell, "cell_contents") for cell in function.__closure__ or ()
            ]
        except ValueError:  # a cell that is not filled yet
            raise _Opaque from None
        self.key.append(code)
        self._learn(names.attributes)
        scopes = function.__globals__, getattr(function, "__builtins__")  # noqa: B009
        for name in names.globals:
            found = (self._read(scope.get, name, _MISSING) for scope in scopes)
            values.append(next((value for value in found if value is not _MISSING), _MISSING))
        self._each(values)
        if defaults or keywords is not None:
            self._each((defaults, keywords))
        self._read(bool, own)
        if own:
            self._namespace(own)

    def _learn(self, attributes: Iterable[str]) -> None:
        new = [name for name in attributes if name not in self._attributes]
        self._attributes.update(dict.fromkeys(new))
        for number in range(len(self._namespaces) if new else 0):
            self._look_up(number, new)

    def _namespace(self, namespace: Mapping[str, object]) -> None:
        self._namespaces.append(namespace)
        self._look_up(len(self._namespaces) - 1, list(self._attributes))

    def _look_up(self, number: int, names: list[str]) -> None:
        namespace = self._namespaces[number]
        for name in names:
            # A slot's or a named tuple's descriptor only reads what the instance holds.
            value = self._read(namespace.get, name, _MISSING)
            if value is not _MISSING and not _reads_a_field(value):
                self.key.append((number, name))
                self.visit(value)

    def _class(self, kind: type, constructed: bool) -> None:
        is_enum = type(kind) is enum.EnumType
        if not is_enum and type(kind) not in (type, abc.ABCMeta):
            raise _Opaque
        self.key.append(kind)
        for base in kind.__mro__:
            if base in _PLAIN_BASES or (is_enum and base in _ENUM_BASES):
                continue
            if not base.__flags__ & _HEAP_TYPE:
                raise _Opaque
            self._namespace(vars(base))
            for name in [name for name in vars(base) if name[:2] == name[-2:] == "__"]:
                method = vars(base)[name]
                if name in _UNOBSERVED or not (callable(method) or type(method) is classmethod):
                    continue
                if not isinstance(method, types.FunctionType | staticmethod):  # it is written in C
                    raise _Opaque
                if name in _CONSTRUCTORS and (is_enum or not constructed):
                    continue
                if not _sees_only_fields(method, getattr(kind, "__dataclass_fields__", ())):
                    self.visit(method)
        if is_enum and constructed:
            self._each(list(kind))  # type: ignore[call-overload]

    def _instance(self, value: object) -> None:
        self._class(type(value), constructed=False)
        # Either a dict, or that and another for the slots.
        state: Any = object.__getstate__(value) if not isinstance(value, tuple) else None
        for part in filter(None, state if isinstance(state, tuple) else [state]):
            self._namespace(part)
        if isinstance(value, tuple):
            self._each(value)
        elif isinstance(value, enum.Enum):
            self._each((value.name, value.value))
        elif dataclasses.is_dataclass(value):
            # Comparing it compares each field; that of an array gives no single answer.
            fields = (getattr(value, field.name) for field in dataclasses.fields(value))
            self._each(x for x in fields if not isinstance(x, np.ndarray | Handle))


_FIELD_DESCRIPTORS = (types.MemberDescriptorType, type(_Names.globals))


def _reads_a_field(attribute: object) -> bool:
    return isinstance(attribute, _FIELD_DESCRIPTORS)
