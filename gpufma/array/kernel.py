"""`kernel`: a Python function that runs as one fused shader."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, overload

from gpufma.array import call
from gpufma.array.call import DeviceSpec, Operands
from gpufma.array.snapshots import Snapshot
from gpufma.core.caching import SizedCache
from gpufma.ir.literals import Literals
from gpufma.ir.structure import Pair
from gpufma.ir.tracing import Traced, current, trace_function

_TRACE_BYTES = 1 << 22
_LITERAL_BYTES = 1 << 16  # a list of a long kernel's numbers


class Kernel:
    """Call it like its function, on NumPy arrays, Arrays and scalars, with `out=` and `device=`."""

    __name__: str

    def __init__(self, function: Callable[..., Any], static: Sequence[str] = ()) -> None:
        if not callable(function):
            raise TypeError("write @kernel or @kernel(static=(...)) above a function")
        functools.update_wrapper(self, function, updated=())
        self.__dict__.setdefault("__name__", "kernel")
        self.function = function
        self.static = (static,) if isinstance(static, str) else tuple(static)
        self._static_positions: list[int] = []
        if self.static:
            parameters = inspect.signature(function).parameters
            if unknown := set(self.static) - set(parameters):
                raise ValueError(
                    f"static names {min(unknown)!r}, which {self.__name__} does not take"
                )
            self._static_positions = [
                k
                for k, p in enumerate(parameters.values())
                if p.name in self.static and p.kind < p.VAR_POSITIONAL
            ]
        self._traces = SizedCache[Traced](_TRACE_BYTES)
        self._literals = SizedCache[Literals](_TRACE_BYTES)

    def __call__(
        self, /, *args: Any, out: Any = None, device: DeviceSpec = None, **named: Any
    ) -> Any:
        if current.trace is not None:
            if out is not None or device is not None:
                raise TypeError(
                    "out= and device= belong to the outermost call, not inside a kernel"
                )
            return self.function(*args, **named)
        traced, operands = self._prepare(args, named)
        return call.run(traced, operands, out, device)

    def _environment(self, fixed: dict[Any, Any]) -> Hashable:
        """What a trace depends on besides the arguments' types; None if that cannot be told."""
        snapshot = Snapshot(self.function)
        if fixed:
            snapshot.visit(fixed)
        return tuple(snapshot.key) if snapshot.is_complete else None

    def _literals_for(self, signature: Hashable, fixed: dict[Any, Any]) -> Literals:
        """Each value of a static argument is compiled in, so each has a history of its own."""
        static = Snapshot(fixed)
        key = (signature, *static.key)
        literals = Literals(Snapshot(self.function).origins(), self._literals.get(key))
        self._literals.put(
            key, Literals(bits=literals.bits, passed=literals.passed), _LITERAL_BYTES
        )
        return literals

    def _split(
        self, args: Sequence[Any], named: dict[str, Any]
    ) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """The run-time and the static arguments, each by position or name."""
        given = dict(enumerate(args)) | named
        fixed = {k: given.pop(k) for k in (*self._static_positions, *self.static) if k in given}
        return given, fixed

    def _prepare(self, args: Sequence[Any], named: dict[str, Any]) -> tuple[Traced, Operands]:
        places: Sequence[Any] = range(len(args))
        fixed: dict[Any, Any] = {}
        if named or self.static:
            given, fixed = self._split(args, named)
            places, args = tuple(given), list(given.values())
        pairs = tuple([(k, type(x)) for k, x in enumerate(args) if isinstance(x, Pair)])
        if pairs:
            args = [word for x in args for word in ((x.hi, x.lo) if isinstance(x, Pair) else (x,))]
        operands = Operands(args)
        signature = (places, pairs, *operands.kinds)
        environment = self._environment(fixed)
        traced = self._traces.get((environment, signature))
        if traced is None:
            traced = self._trace(signature, fixed)
            if environment is not None:
                self._traces.put((environment, signature), traced, traced.program.nbytes)
        return traced, operands

    def _trace(self, signature: tuple[Any, ...], fixed: dict[Any, Any]) -> Traced:
        places, pairs, *kinds = signature

        def with_arguments(*words: Any) -> Any:
            values = list(words)
            for k, pair in pairs:
                values[k : k + 2] = [pair(*values[k : k + 2])]
            args, named = joined(dict(zip(places, values)) | fixed)
            return self.function(*args, **named)

        return trace_function(with_arguments, kinds, self._literals_for(signature, fixed))

    def wgsl(self, /, *args: Any, device: DeviceSpec = None, **named: Any) -> str:
        """The shader that these arguments get on `device`; for the host, the emulated one."""
        return call.source(*self._prepare(args, named), device)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        # A trace is found by the values of the instance's attributes, so all may share them.
        bound = Kernel(types.MethodType(self.function, instance), self.static)
        bound._traces, bound._literals = self._traces, self._literals
        return bound

    def __repr__(self) -> str:
        return f"<gpufma kernel {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle finds a function by its name, which a decorator has given to this object.
        function: Any = self.function
        module: Any = sys.modules.get(getattr(function, "__module__", ""))
        path = getattr(function, "__qualname__", "").split(".")
        if functools.reduce(lambda owner, name: getattr(owner, name, None), path, module) is self:
            function.__qualname__ += ".function"
        return type(self), (function, self.static)


class BuiltIn(Kernel):
    """A kernel whose function sees nothing that can change, with hashable static arguments."""

    def _environment(self, fixed: dict[Any, Any]) -> Hashable:
        return tuple(fixed.items())

    def _literals_for(self, signature: Hashable, fixed: dict[Any, Any]) -> Literals:
        return Literals()


def joined(given: dict[Any, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The inverse of `Kernel._split`."""
    named = {k: value for k, value in given.items() if isinstance(k, str)}
    return [given[k] for k in range(len(given) - len(named))], named


@overload
def kernel(function: Callable[..., Any], /, *, static: Sequence[str] = ()) -> Kernel: ...
@overload
def kernel(*, static: Sequence[str] = ()) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Any = None, /, *, static: Sequence[str] = ()) -> Any:
    """Turn a function of single elements into a fused kernel.

    Each operation rounds once, in the order written. Arguments named in `static` are ordinary
    Python values while tracing, and each new value compiles anew; other scalars do not.
    """
    return (
        functools.partial(Kernel, static=static) if function is None else Kernel(function, static)
    )
