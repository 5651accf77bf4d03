"""How `gpufma.interop` hands its code to the layers below it. Each part loads at first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Generic, Protocol, TypeVar

Interface = TypeVar("Interface")


class Plugin(Generic[Interface]):
    load: Callable[[], Interface]

    @cached_property
    def loaded(self) -> Interface:
        return self.load()


class NumpyFunctions(Protocol):
    def dispatch(
        self, function: Callable[..., object], args: Sequence[object], options: Mapping[str, object]
    ) -> object:
        """Call gpufma's function in place of one of NumPy's, or raise a TypeError."""


NUMPY_FUNCTIONS = Plugin[NumpyFunctions]()
