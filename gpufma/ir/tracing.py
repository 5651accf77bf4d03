"""Runs a Python function on symbolic values, and records the program that it describes."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gpufma.core.scalars import NUMBER_TYPES, Use, scalar_bits
from gpufma.core.types import (
    FLOAT64,
    INDEX,
    MASK,
    Format,
    Rounding,
    Type,
    as_bits,
    promote,
    require_format,
    type_of,
)
from gpufma.ir.literals import Literals
from gpufma.ir.program import (
    LEAVES,
    MAX_OPERATIONS,
    ROUNDED,
    Builder,
    Program,
    too_large,
)
from gpufma.ir.structure import (
    MIRRORED,
    Operators,
    Pair,
    PairType,
    leaves,
    pair_type,
    rebuild,
    unsupported,
)

_LOGIC = frozenset({"and", "or", "xor", "not"})
_PREDICATES = frozenset({"less", "less_equal", "equal", "isnan", "isfinite"})
# What Python's operators do to its integers. No zero among those has a sign.
INTEGER_OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "abs": abs,
    "fmin": min,
    "fmax": max,
}
_COMPARISONS = frozenset({"less", "less_equal", "equal"})


class _Current(threading.local):
    trace: Trace | None = None


current = _Current()


class Value(Operators):
    """A kernel's value while it is traced.

    A weak one is float64 until it meets an array. One that depends on Python scalars alone lives
    in the trace's prelude, which the host computes before each call.
    """

    __slots__ = ("builder", "integer", "node", "type", "weak")

    def __init__(self, builder: Builder, node: int, weak: bool = False, integer: bool = False):
        self.builder = builder
        self.node = node
        self.type = builder.nodes[node].type
        self.weak = weak
        self.integer = integer

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    def astype(self, dtype: Any) -> Any:
        return active().apply("convert", [self], target=pair_type(dtype, self) or dtype)

    def sum(self, *args: Any, **options: Any) -> NoReturn:
        raise no_reductions("sum")

    def _operate(self, op: str, *operands: Any, out: Any = None) -> Any:
        if out is not None:
            raise TypeError("out= has no meaning inside a kernel; return the value")
        trace = active()
        if op in INTEGER_OPERATIONS and all(map(is_integer, operands)):
            return trace.of_integers(op, [trace.operand(x) for x in operands])
        return trace.apply(op, operands)

    def __repr__(self) -> str:
        return f"<traced {self.type}>"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value has no truth value, since it differs between elements and calls; write "
            "gpufma.where(x > 0, a, b) for `if`, & | ~ for and/or/not, gpufma.fmax for max, or "
            "declare a scalar argument with kernel(static=...)"
        )

    def _refuse_loop_index(self) -> None:
        if self.integer and self.builder is active().builder:
            raise TypeError(
                "a loop's i is known only at run time, so it cannot index a list or an array, nor "
                "be a Python number; write a Python `for` loop, which unrolls, or gpufma.polyval"
            )

    def __index__(self) -> NoReturn:
        self._refuse_loop_index()
        raise TypeError(
            "a traced value is no Python number; use gpufma's functions in place of math's and "
            "gpufma.loop in place of range, or declare a scalar argument with kernel(static=...)"
        )

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        self._refuse_loop_index()
        raise unsupported("conversion of a traced value to a NumPy array")

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError("a kernel sees one element at a time; index or slice before the call")

    def __round__(self, digits: Any = None) -> NoReturn:
        raise TypeError("write gpufma.rint(x) to round a traced value")

    def _no_remainder(self, other: Any) -> NoReturn:
        raise TypeError("gpufma has no // or %; write gpufma.floor(x / y) for a rounded quotient")

    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _no_remainder


class Table(NamedTuple):
    """A vector that every element reads by loop index; in a signature, `data` is its type."""

    data: Any

    def at(self, index: Any, offset: int = 0) -> Value:
        """The entry at `index + offset`, which must be in range."""
        trace = active()
        args = (self.data.node, trace.node(index, INDEX))
        return Value(trace.builder, trace.builder.add("lookup", self.data.type, args, offset))


class Feed(NamedTuple):
    """Where a program's input comes from."""

    # "array" or "scalar": an argument; "prelude": an output of the prelude; "literal": a loop's
    # count or another number of the function's own, whose bits are `position` itself
    origin: str
    position: int
    type: Type
    use: Use | Rounding = Use.NEAREST
    serial: int = 0


class IntegerStep(NamedTuple):
    """Python computes it at each call, exactly. Its result follows the call's arguments."""

    op: str  # or "literal", whose one operand is its value
    operands: tuple[int, ...]  # positions


@dataclass(frozen=True)
class Traced:
    program: Program
    feeds: tuple[Feed, ...]
    prelude: Program | None
    prelude_feeds: tuple[Feed, ...]
    integer_steps: tuple[IntegerStep, ...]
    result: Any  # the function's result, with types for leaves

    @cached_property
    def is_plain(self) -> bool:
        """Whether it makes one new array, with no loop, from float arrays and scalars alone."""
        program = self.program
        return (
            isinstance(self.result, Type)
            and program.nodes[program.outputs[0]].op not in LEAVES
            and not program.loops
            and any(feed.origin == "array" for feed in self.feeds)
            and all(isinstance(node.type, Format) and node.op == "input" for node in program.inputs)
        )


def active() -> Trace:
    if current.trace is None:
        raise ValueError("a traced value is used after its kernel returned")
    return current.trace


def no_reductions(name: str) -> TypeError:
    return TypeError(
        f"a kernel sees one element at a time, so it cannot use {name}; "
        f"return the terms, and call gpufma.{name} on the kernel's result"
    )


def is_weak(value: Any) -> bool:
    return value.weak if isinstance(value, Value) else type(value) in NUMBER_TYPES


def is_integer(value: Any) -> bool:
    return (
        value.integer
        if isinstance(value, Value)
        else type(value) is int or isinstance(value, np.integer)
    )


class Trace:
    def __init__(self, kinds: Sequence[Any], literals: Literals) -> None:
        self._literals = literals
        self.builder = Builder()
        self.prelude = Builder()
        self._has_arrays = any(kind not in (int, float) for kind in kinds)
        self._arguments = len(kinds)
        self._feeds: dict[Feed, int] = {}
        self._integer_steps: dict[IntegerStep, int] = {}

    def argument(self, position: int, kind: Any) -> Any:
        """`kind` is a `Type`, a `Table` of one, `int` or `float`."""
        if isinstance(kind, Table):
            return Table(
                Value(self.builder, self._feed(Feed("array", position, kind.data), "table"))
            )
        if isinstance(kind, Type):
            node = self._feed(Feed("array", position, kind))
            return Value(self.builder, node, weak=kind is INDEX, integer=kind is INDEX)
        node = self._feed(Feed("scalar", position, FLOAT64), builder=self.prelude)
        return Value(self.prelude, node, weak=True, integer=kind is int)

    def _feed(self, feed: Feed, op: str = "input", builder: Builder | None = None) -> int:
        key = self._feeds.setdefault(feed, len(self._feeds))
        return (builder or self.builder).add(op, feed.type, attr=key)

    def _literal(self, number: object, element: Type, bits: int) -> int:
        if element is MASK or not self._literals.passes(number, bits):
            return self.builder.constant(element, bits)
        # Each has an input of its own, so that the program stays the same if two happen to agree.
        return self._feed(Feed("literal", bits, element, serial=len(self._literals.bits)))

    def _position(self, value: Value) -> int | None:
        """Among the arguments and integer steps, if a scalar is one of those."""
        node = self.prelude.nodes[value.node]
        return list(self._feeds)[node.attr].position if node.op == "input" else None

    def _integer_step(self, step: IntegerStep) -> int:
        if len(self._integer_steps) > 8 * MAX_OPERATIONS:
            raise too_large()
        return self._arguments + self._integer_steps.setdefault(step, len(self._integer_steps))

    def of_integers(self, op: str, values: Sequence[Any]) -> Value:
        """One of `INTEGER_OPERATIONS`. With a loop's index it is exact up to 2**53."""
        if all(map(self._is_scalar, values)):
            positions = [
                self._position(x)
                if isinstance(x, Value)
                else self._integer_step(IntegerStep("literal", (x,)))
                for x in values
            ]
            return self.argument(self._integer_step(IntegerStep(op, tuple(positions))), int)  # type: ignore[arg-type]
        result = (
            self.apply("subtract", [0, *values]) if op == "negative" else self.apply(op, values)
        )
        if op == "multiply":  # which could give -0
            result = self.apply("add", [result, 0])
        return Value(self.builder, result.node, weak=True, integer=True)

    def operand(self, value: Any) -> Any:
        """A `Value` of this trace, or a Python number."""
        if isinstance(value, Value):
            if value.builder is not self.builder and value.builder is not self.prelude:
                raise ValueError("a traced value is used outside the kernel call that made it")
            return value
        if type(value) in NUMBER_TYPES:
            return value
        if isinstance(value, np.integer) or (
            isinstance(value, int | float) and not isinstance(value, bool | np.generic)
        ):
            return float(value) if isinstance(value, float) else int(value)
        if isinstance(value, bool | np.generic) or (type(value) is np.ndarray and not value.ndim):
            array = np.asarray(value)
            element = type_of(array.dtype)
            return Value(self.builder, self._literal(value, element, int(as_bits(array, element))))
        raise TypeError(
            f"a kernel computes with its arguments and with scalars, not with a "
            f"{type(value).__name__}; pass each array as an argument of its own"
        )

    def node(self, value: Any, target: Type, use: Use | Rounding = Use.NEAREST) -> int:
        """An operand as a node of type `target` in the main program."""
        builder = self.builder
        source = value.type if isinstance(value, Value) else FLOAT64
        if (source is MASK) != (target is MASK):
            require_format(source)
            raise TypeError("a mask is needed here, such as x > 0 or a bool array")
        if not isinstance(value, Value) and target is INDEX:
            return self._feed(
                Feed("literal", scalar_bits(value, INDEX), INDEX, serial=len(self._feeds))
            )
        if not isinstance(value, Value):
            return self._literal(value, target, scalar_bits(value, target, use))
        if value.builder is self.prelude:
            position = self._position(value)
            place = ("prelude", value.node) if position is None else ("scalar", position)
            return self._feed(Feed(*place, target, use))
        node = value.node if source is target else builder.add("convert", target, [value.node])
        if use is Use.RESIDUAL:
            exact, rounded = self.node(value, FLOAT64), self.node(Value(builder, node), FLOAT64)
            rest = builder.add("subtract", FLOAT64, [exact, rounded])
            return self.node(Value(builder, rest), target)
        return node

    def strong(self, value: Any) -> Value:
        """An operand as a value of the main program; a weak one becomes float64."""
        value = self.operand(value)
        return Value(self.builder, self.node(value, FLOAT64 if is_weak(value) else value.type))

    def _is_scalar(self, value: Any) -> bool:
        return not isinstance(value, Value) or value.builder is self.prelude

    def apply(
        self,
        op: str,
        operands: Sequence[Any],
        rounding: Rounding = Rounding.NEAREST_EVEN,
        target: Any = None,
    ) -> Any:
        if op in ("matmul", "vecdot"):
            raise no_reductions(op)
        if isinstance(target, PairType):
            return target.pair._trace(op, operands, rounding, target)
        for candidate in operands:
            if isinstance(candidate, Pair):
                return candidate._trace(op, operands, rounding, target)
        values = [self.operand(value) for value in operands]
        if op == "copy":
            return values[0]
        if op in MIRRORED:
            return self.apply(MIRRORED[op], values[::-1])
        if op == "not_equal":
            return self.apply("not", [self.apply("equal", values)])
        if op == "convert":
            return self._convert(values[0], type_of(target), rounding)
        data = values[1:] if op == "where" else values
        types = [value.type for value in data if not is_weak(value)]
        all_masks = types == [MASK] * len(data)
        if op == "equal" and all_masks:
            return self.apply("not", [self.apply("xor", values)])
        if all(map(is_integer, values)) and all(map(self._is_scalar, values)):
            if op in ("fmin", "fmax"):
                return self.of_integers(op, values)
            if op in _COMPARISONS:
                values = [self.of_integers("subtract", values), 0]
        common: Type = MASK
        if op not in _LOGIC and not (op == "where" and all_masks):
            common = promote(map(require_format, types))
        wanted = [MASK] * (len(values) - len(data)) + [common] * len(data)
        result = MASK if op in _PREDICATES else common
        use = Use.under(rounding)
        # With no array in the call, the device still does the floating-point work.
        if all(map(self._is_scalar, values)) and self._has_arrays:
            builder = self.prelude
            args = [self._prelude_node(v, t, use) for v, t in zip(values, wanted)]
        else:
            builder = self.builder
            args = [self.node(v, t, use) for v, t in zip(values, wanted)]
        node = builder.add(op, result, args, rounding if op in ROUNDED else 0)
        return Value(builder, node, weak=not types and result is not MASK)

    def _prelude_node(self, value: Any, target: Type, use: Use) -> int:
        if isinstance(value, Value) and value.type is target:
            position = self._position(value)
            if position is None:
                return value.node
            return self._feed(Feed("scalar", position, target, use), builder=self.prelude)
        if isinstance(value, Value) or target is MASK:
            self.node(value, target)  # raises: a mask where a number belongs, or the reverse
        return self.prelude.constant(target, scalar_bits(value, target, use))

    def _convert(self, value: Any, target: Type, rounding: Rounding) -> Value:
        """An explicit cast: unlike a weak scalar's, it may overflow or underflow."""
        if isinstance(value, Value) and value.type is MASK:
            if target is MASK:
                return value
            one, zero = (Value(self.builder, self.node(n, target)) for n in (1, 0))
            return self.apply("where", [value, one, zero])
        if target is MASK:
            return self.apply("not_equal", [value, 0])
        if self._is_scalar(value):
            return Value(self.builder, self.node(value, target, rounding))
        return Value(self.builder, self.builder.add("convert", target, [value.node], rounding))

    def finish(self, result: Any) -> Traced:
        if result is None or not leaves(result):
            raise TypeError("a kernel must return a value, or a tuple of values")
        outputs = [self.strong(leaf) for leaf in leaves(result)]
        program, keys = self.builder.finish([value.node for value in outputs])
        if sum(node.op not in LEAVES for node in program.nodes) > MAX_OPERATIONS:
            raise too_large()
        known = list(self._feeds)
        feeds = [known[key] for key in keys]
        needed = list({feed.position: None for feed in feeds if feed.origin == "prelude"})
        prelude, prelude_keys = self.prelude.finish(needed)
        return Traced(
            program,
            tuple(
                f._replace(position=needed.index(f.position)) if f.origin == "prelude" else f
                for f in feeds
            ),
            prelude if needed else None,
            tuple(known[key] for key in prelude_keys),
            tuple(self._integer_steps),
            rebuild(result, (value.type for value in outputs)),
        )


def trace_function(
    function: Callable[..., Any], kinds: Sequence[Any], literals: Literals | None = None
) -> Traced:
    """Trace `function`, called with one symbolic argument for each of `kinds`."""
    trace = Trace(kinds, literals or Literals())
    outer, current.trace = current.trace, trace
    try:
        return trace.finish(function(*map(trace.argument, range(len(kinds)), kinds)))
    finally:
        current.trace = outer
