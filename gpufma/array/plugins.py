"""Where `gpufma.interop` registers its code for other libraries' arrays. It loads at first use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

if TYPE_CHECKING:
    from gpufma.array.axes import Pairing
    from gpufma.array.hints import NDArray
    from gpufma.array.operands import Operands
    from gpufma.array.reducing import Word
    from gpufma.ir.feeds import Traced
    from gpufma.ir.jobs import Reduction
    from gpufma.placement.selection import DeviceSpec

Interface = TypeVar("Interface")


class LazyArrays(Protocol):
    """Each of these takes over a call with a lazy operand, and gives a lazy result."""

    def elementwise(
        self, traced: Traced, operands: Operands, out: object, spec: DeviceSpec
    ) -> object: ...

    def by_blocks(
        self, function: Callable[[NDArray], object], x: object, types: object, out: object
    ) -> object: ...

    def reduction(
        self,
        job: Reduction,
        words: Sequence[Word],
        values: Sequence[object],
        found: Pairing,
        spec: DeviceSpec,
    ) -> object: ...


class Exchange(Protocol):
    def is_offered(self, value: object) -> bool: ...

    def receive(self, tensor: object) -> NDArray: ...

    def send(self, array: NDArray, **options: object) -> object: ...


class Plugin(Generic[Interface]):
    load: Callable[[], Interface]

    @cached_property
    def loaded(self) -> Interface:
        return self.load()


LAZY_ARRAYS = Plugin[LazyArrays]()
DLPACK = Plugin[Exchange]()
