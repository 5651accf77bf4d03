"""`grad`: a kernel's partial derivatives, as a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from gpufma.array.kernel import Kernel
from gpufma.ir.derivatives import derivatives
from gpufma.ir.pairs import Pair
from gpufma.ir.tables import TracedTable
from gpufma.ir.trees import leaves, rebuild
from gpufma.ir.values import Value, active


def _partial_derivative(
    function: Callable[..., object], position: int, args: Sequence[object], named: dict[str, object]
) -> object:
    """A double word varies in its high word."""
    if not -len(args) <= position < len(args):
        raise ValueError(
            f"argnums has {position}, but the call has {len(args)} positional arguments"
        )
    argument, seeded = args[position], list(args)
    if isinstance(argument, TracedTable):
        raise ValueError(f"argnums has {position}, which is a table; grad varies single elements")
    result = None

    def of_seed(seed: Value) -> Sequence[object]:
        nonlocal result
        seeded[position] = (
            argument._from_words(seed, argument.lo) if isinstance(argument, Pair) else seed
        )
        result = function(*seeded, **named)
        return leaves(result)

    slopes = derivatives(active(), argument.hi if isinstance(argument, Pair) else argument, of_seed)
    return rebuild(result, iter(slopes))


def _gradient(
    function: Callable[..., object],
    argnums: int | tuple[int, ...],
    /,
    *args: object,
    **named: object,
) -> object:
    if isinstance(argnums, int):
        return _partial_derivative(function, argnums, args, named)
    return tuple(_partial_derivative(function, position, args, named) for position in argnums)


def grad(kernel: Callable[..., object], argnums: int | Sequence[int] = 0) -> Kernel:
    """The derivative of each result of `kernel` with respect to argument `argnums`, element by
    element; for several `argnums`, a tuple of those. It treats each rounding as exact.

    `kernel` may also be one of gpufma's elementwise functions. A mask or an integer among the
    results stays as it is.
    """
    positions = argnums if isinstance(argnums, int) else tuple(argnums)
    function = functools.partial(_gradient, kernel, positions)
    functools.update_wrapper(function, kernel, assigned=(), updated=())
    gradient = Kernel(function, getattr(kernel, "static", ()), getattr(kernel, "tables", ()))
    gradient.__name__ = f"{getattr(kernel, '__name__', 'kernel')}_grad"
    return gradient
