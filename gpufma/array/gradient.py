"""`grad`: a kernel's partial derivatives, as a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gpufma.array.kernel import Kernel
from gpufma.core.types import require_format
from gpufma.ir.derivatives import derivatives
from gpufma.ir.program import Node
from gpufma.ir.structure import Pair, leaves, rebuild
from gpufma.ir.tracing import Value, active, is_weak


def _seeded(argument: Any) -> Any:
    """The same value as a node of its own. A double word varies in its high word."""
    if isinstance(argument, Pair):
        return argument._from_words(_seeded(argument.hi), argument.lo)
    trace = active()
    value = trace.strong(argument)
    node = trace.builder.append(Node("identity", require_format(value.type), (value.node,)))
    return Value(trace.builder, node, weak=is_weak(argument))


def _partial_derivative(
    function: Callable[..., Any], position: int, args: Sequence[Any], named: Any
) -> Any:
    if not -len(args) <= position < len(args):
        raise ValueError(
            f"argnums has {position}, but the call has {len(args)} positional arguments"
        )
    trace, seeded = active(), list(args)
    seeded[position] = _seeded(args[position])
    result = function(*seeded, **named)
    outputs = [trace.strong(leaf) for leaf in leaves(result)]
    return rebuild(result, iter(derivatives(trace, leaves(seeded[position])[0], outputs)))


def _gradient(
    function: Callable[..., Any], argnums: int | tuple[int, ...], /, *args: Any, **named: Any
) -> Any:
    if isinstance(argnums, int):
        return _partial_derivative(function, argnums, args, named)
    return tuple(_partial_derivative(function, position, args, named) for position in argnums)


def grad(kernel: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Kernel:
    """The derivative of each result of `kernel` with respect to argument `argnums`, element by
    element; for several `argnums`, a tuple of those. It treats each rounding as exact.

    `kernel` may also be one of gpufma's elementwise functions. A mask among the results stays as
    it is.
    """
    positions = argnums if isinstance(argnums, int) else tuple(argnums)
    function = functools.partial(_gradient, kernel, positions)
    functools.update_wrapper(function, kernel, assigned=(), updated=())
    gradient = Kernel(function, getattr(kernel, "static", ()))
    gradient.__name__ = f"{getattr(kernel, '__name__', 'kernel')}_grad"
    return gradient
