"""Makes a traced program's inputs from the values of a call's arguments."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from gpufma.backends.protocol import Run
from gpufma.core.types import MASK
from gpufma.ir.feeds import Feed, FromArray, FromLiteral, FromScalar, Traced
from gpufma.ir.jobs import Map
from gpufma.placement.device import HOST

# Which of the values are arrays and which are numbers is known only from the trace.
Values: TypeAlias = list[Any]
Inputs: TypeAlias = list[Any]


def getter(source: Feed, computed: int = 0) -> Callable[[Values], object]:
    """The last `computed` values are the prelude's outputs."""
    if isinstance(source, FromArray):
        return itemgetter(source.position)
    element = source.type
    if isinstance(source, FromLiteral):
        constant = np.array(source.bits, element.bits)
        return lambda _: constant
    place = source.position if isinstance(source, FromScalar) else source.output - computed
    use = source.use
    return lambda values: np.array(element.bits_of(values[place], use), element.bits)


def feeder(traced: Traced) -> Callable[[Values], Inputs]:
    prelude = traced.prelude
    types = prelude.program.output_types if prelude else ()
    getters = [getter(source, len(types)) for source in traced.main.feeds]
    if traced.main.feeds == tuple(map(FromArray, range(len(getters)))):
        return itemgetter(slice(len(getters)))
    if prelude is None and not traced.integer_steps:
        return lambda values: [get(values) for get in getters]
    prelude_getters = [getter(source) for source in (prelude.feeds if prelude else ())]

    run: Run | None = None

    def inputs(given: Values) -> Inputs:
        nonlocal run
        values = list(given)
        for op, positions, literal in traced.integer_steps:
            if op and op.on_integers:
                values.append(op.on_integers(*(int(values[k]) for k in positions)))
            else:
                values.append(values[positions[0]].shape[literal] if positions else literal)
        if prelude is not None:
            plain = [int(x) if isinstance(x, np.integer) else x for x in values]
            scalars: Inputs = [get(plain) for get in prelude_getters]
            results = [np.empty((), element.bits) for element in types]
            run = run or HOST._backend.prepare(Map(prelude.program), scalars, results)
            run(scalars, results)
            values += [(x if t is MASK else x.view(t.dtype)).item() for x, t in zip(results, types)]
        return [get(values) for get in getters]

    return inputs


def feed(traced: Traced, values: Values) -> Inputs:
    return feeder(traced)(values)
