"""Where `gpufma.interop` registers its code for other libraries' arrays. It loads at first use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from gpufma.core.plugins import Plugin

if TYPE_CHECKING:
    from gpufma.algorithms.statistics.moments import Rows, Statistic
    from gpufma.array.axes import Pairing
    from gpufma.array.fused import Options
    from gpufma.array.hints import NDArray
    from gpufma.array.operands import Operands
    from gpufma.array.reducing import Word
    from gpufma.ir.feeds import Traced
    from gpufma.ir.jobs import Binned, Reduction, Scan
    from gpufma.placement.selection import DeviceSpec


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

    def reduced_terms(self, terms: object, options: Options, spec: DeviceSpec) -> object: ...

    def scan(self, job: Scan, x: object, axis: int, spec: DeviceSpec) -> object: ...

    def bins(
        self, job: Binned, operands: Sequence[object], minlength: int, spec: DeviceSpec
    ) -> object: ...

    def statistic(self, statistic: Statistic, rows: Rows) -> object: ...


class Exchange(Protocol):
    def is_offered(self, value: object) -> bool: ...

    def receive(self, tensor: object) -> NDArray: ...

    def send(self, array: NDArray, **options: object) -> object: ...


LAZY_ARRAYS = Plugin[LazyArrays]()
DLPACK = Plugin[Exchange]()
