"""`kernel`: a Python function that runs as one fused shader."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias, overload

from gpufma.array import call, fused, labels
from gpufma.array.axes import hashable
from gpufma.array.fused import Options
from gpufma.array.hints import Axes, DTypeLike, RoundingName
from gpufma.array.operands import Operands
from gpufma.array.snapshots import Snapshot, Wrapper
from gpufma.core.caching import SizedCache
from gpufma.core.rounding import parse_rounding
from gpufma.ir.feeds import Traced
from gpufma.ir.literals import Literals
from gpufma.ir.pairs import Pair
from gpufma.ir.tables import Table
from gpufma.ir.tracing import trace_function
from gpufma.ir.values import current, no_reductions
from gpufma.placement.selection import DeviceSpec

_TRACE_BYTES = 1 << 22
_LITERAL_BYTES = 1 << 16  # a list of a long kernel's numbers


# By position or by name.
Arguments: TypeAlias = dict[int | str, object]


class Kernel(Wrapper):
    """Call it like its function, on NumPy arrays, Arrays and scalars, with `out=` and `device=`."""

    __module__ = "gpufma"
    __name__: str
    _sees_changes = True

    def __init__(
        self,
        function: Callable[..., object],
        static: Sequence[str] = (),
        tables: Sequence[str] = (),
    ) -> None:
        if not callable(function):
            raise TypeError("write @kernel or @kernel(static=(...)) above a function")
        functools.update_wrapper(self, function, updated=())
        self.__dict__.setdefault("__name__", "kernel")
        self.function = function
        self.static, self._static_places = self._parameters("static", static)
        self.tables, self._table_places = self._parameters("tables", tables)
        if both := set(self.static) & set(self.tables):
            raise ValueError(f"{min(both)!r} cannot be both static and a table")
        self._seen: tuple[object, Snapshot | None, Hashable] = None, None, None
        self._traces = SizedCache[Traced](_TRACE_BYTES)
        self._literals = SizedCache[Literals](_TRACE_BYTES)

    def _parameters(
        self, option: str, given: Sequence[str]
    ) -> tuple[tuple[str, ...], list[int | str]]:
        """Their names, and the positions and names by which they may be passed."""
        names = (given,) if isinstance(given, str) else tuple(given)
        parameters = inspect.signature(self.function).parameters.values() if names else ()
        if unknown := set(names) - {p.name for p in parameters}:
            raise ValueError(
                f"{option} names {min(unknown)!r}, which {self.__name__} does not take"
            )
        positions = [
            k for k, p in enumerate(parameters) if p.name in names and p.kind < p.VAR_POSITIONAL
        ]
        return names, [*positions, *names]

    def __call__(
        self, /, *args: object, out: object = None, device: DeviceSpec = None, **named: object
    ) -> Any:
        return self._call(args, named, out, device)

    def _call(
        self, args: Sequence[object], named: dict[str, object], out: object, device: DeviceSpec
    ) -> object:
        if current.trace is None:
            traced, operands = self._traced(args, named)
            return call.run(traced, operands, out, device)
        if out is not None or device is not None:
            raise TypeError("out= and device= belong to the outermost call, not inside a kernel")
        return self.function(*args, **named)

    def _environment(self, fixed: Arguments) -> Hashable:
        """What a trace depends on besides the arguments' types; None if that cannot be told."""
        function, earlier, key = self._seen
        if earlier and not fixed and function is self.function and earlier.holds():
            return key
        snapshot = Snapshot(self.function)
        if fixed:
            snapshot.visit(fixed)
        # Unlike a tuple, a frozenset keeps its hash.
        key = frozenset([tuple(snapshot.key)]) if snapshot.is_complete else None
        self._seen = self.function, snapshot if snapshot.can_hold and not fixed else None, key
        return key

    def _literals_for(self, signature: object, fixed: Arguments) -> Literals:
        """Each value of a static argument is compiled in, so each has a history of its own."""
        static = Snapshot(fixed)
        key = (signature, *static.key)
        literals = Literals(Snapshot(self.function).origins(), self._literals.get(key))
        self._literals.put(
            key, Literals(bits=literals.bits, passed=literals.passed), _LITERAL_BYTES
        )
        return literals

    def _split(
        self, args: Sequence[object], named: dict[str, object]
    ) -> tuple[Arguments, Arguments]:
        """The run-time and the static arguments."""
        given: Arguments = dict([*enumerate(args), *named.items()])
        fixed = {k: given.pop(k) for k in self._static_places if k in given}
        return given, fixed

    def _traced(self, args: Sequence[object], named: dict[str, object]) -> tuple[Traced, Operands]:
        places: Sequence[int | str] = ()  # all by position
        fixed: Arguments = {}
        if named or self.static or self.tables:
            given, fixed = self._split(args, named)
            given |= {k: Table(given[k]) for k in self._table_places if k in given}
            places, args = tuple(given), list(given.values())
        operands = Operands(args)
        if operands.labels:
            labels.require_broadcast_alike(operands.labels.values())
        pairs: Sequence[tuple[int, type[Pair]]] = ()
        if len(operands.values) > len(args):
            pairs = tuple((k, type(x)) for k, x in enumerate(args) if isinstance(x, Pair))
        environment = self._environment(fixed) if fixed or self._sees_changes else ()
        traced = self._traces.get(key := (environment, places, pairs, *operands.kinds))
        if traced is None:
            signature = key[1:]
            function = functools.partial(self._with_words, places, pairs, fixed)
            traced = trace_function(function, operands.kinds, self._literals_for(signature, fixed))
            if environment is not None:
                self._traces.put(key, traced, traced.program.nbytes)
        return traced, operands

    def _with_words(
        self,
        places: Sequence[int | str],
        pairs: Sequence[tuple[int, type[Pair]]],
        fixed: Arguments,
        *words: object,
    ) -> object:
        values = list(words)
        for k, pair in pairs:
            values[k : k + 2] = [pair(*values[k : k + 2])]
        args, named = joined(dict(zip(places or range(len(values)), values)) | fixed)
        return self.function(*args, **named)

    def _reduced(
        self, args: Sequence[object], named: dict[str, object], device: DeviceSpec, options: Options
    ) -> Any:
        if current.trace is not None:
            raise no_reductions("sum" if options.how == "add" else options.how)
        return fused.reduced(*self._traced(args, named), device, options)

    def sum(
        self,
        /,
        *args: object,
        axis: Axes = None,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        rounding: RoundingName = "nearest_even",
        device: DeviceSpec = None,
        **named: object,
    ) -> Any:
        """`gpufma.sum` of each of the kernel's results, with no array of them all in memory."""
        options = Options("add", hashable(axis), keepdims, dtype, parse_rounding(rounding))
        return self._reduced(args, named, device, options)

    def max(
        self,
        /,
        *args: object,
        axis: Axes = None,
        keepdims: bool = False,
        device: DeviceSpec = None,
        **named: object,
    ) -> Any:
        """As `sum`, for `gpufma.max`."""
        return self._reduced(args, named, device, Options("max", hashable(axis), keepdims))

    def min(
        self,
        /,
        *args: object,
        axis: Axes = None,
        keepdims: bool = False,
        device: DeviceSpec = None,
        **named: object,
    ) -> Any:
        """As `sum`, for `gpufma.min`."""
        return self._reduced(args, named, device, Options("min", hashable(axis), keepdims))

    def wgsl(self, /, *args: object, device: DeviceSpec = None, **named: object) -> str:
        """The shader that these arguments get on `device`; for the host, the emulated one."""
        return call.source(*self._traced(args, named), device)

    def __get__(self, instance: object, owner: object = None) -> Kernel:
        if instance is None:
            return self
        # A trace is found by the values of the instance's attributes, so all may share them.
        bound = Kernel(types.MethodType(self.function, instance), self.static, self.tables)
        bound._traces, bound._literals = self._traces, self._literals
        return bound

    def __repr__(self) -> str:
        return f"<gpufma kernel {self.__name__}>"

    def __reduce__(self) -> tuple[object, ...]:
        # Pickle finds a function by its name, which a decorator has given to this object.
        function = self.function
        module: object = sys.modules.get(getattr(function, "__module__", ""))
        path = getattr(function, "__qualname__", "").split(".")
        if functools.reduce(lambda owner, name: getattr(owner, name, None), path, module) is self:
            function.__qualname__ += ".function"
        return type(self), (function, self.static, self.tables)


class BuiltIn(Kernel):
    """A kernel whose function sees nothing that can change, with hashable static arguments."""

    _sees_changes = False

    def _environment(self, fixed: Arguments) -> Hashable:
        return tuple(fixed.items())

    def _literals_for(self, signature: object, fixed: Arguments) -> Literals:
        return Literals()


def joined(given: Mapping[int | str, object]) -> tuple[list[object], dict[str, object]]:
    """The inverse of `Kernel._split`."""
    named = {k: value for k, value in given.items() if isinstance(k, str)}
    return [given[k] for k in range(len(given) - len(named))], named


@overload
def kernel(
    function: Callable[..., object], /, *, static: Sequence[str] = (), tables: Sequence[str] = ()
) -> Kernel: ...
@overload
def kernel(
    *, static: Sequence[str] = (), tables: Sequence[str] = ()
) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(
    function: Callable[..., object] | None = None,
    /,
    *,
    static: Sequence[str] = (),
    tables: Sequence[str] = (),
) -> object:
    """Turn a function of single elements into a fused kernel.

    Each operation rounds once, in the order written. Arguments named in `static` are ordinary
    Python values while tracing, and each new value compiles anew; other scalars do not.

    An argument named in `tables` comes whole, is not broadcast, and is read as `y[j]` or `y[j, k]`.
    """
    make = functools.partial(Kernel, static=static, tables=tables)
    return make if function is None else make(function)
