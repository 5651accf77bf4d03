"""What segments, scans and bins share: compiled stages, contiguous tiles, and the self-check."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Generic, Self, TypeAlias, TypeVar

from gpufma.backends import checking
from gpufma.backends.memory import Resident, View
from gpufma.backends.wgpu.codegen.group_shaders import LANES, PIECE
from gpufma.backends.wgpu.codegen.templates import Shader
from gpufma.backends.wgpu.compiler import Compiler
from gpufma.backends.wgpu.runtime import streaming
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.errors import ShaderFault
from gpufma.backends.wgpu.runtime.pipeline import estimated_bytes
from gpufma.core.types import Type
from gpufma.ir.jobs import Binned, Scan, Segmented

Grouped = TypeVar("Grouped", Scan, Segmented, Binned)
# Takes the uniforms by name, the arrays to bind, the invocations, and the instructions of one.
Stage: TypeAlias = Callable[[Mapping[str, int], Sequence[Resident], int, int], None]

MAX_TERMS = (1 << 31) - 1  # shaders hold offsets and ranks in one word
# So many pieces cannot overflow the digits of one total.
_MOST_PIECES = 1 << 13
_STAGE_INSTRUCTIONS = 1500


def offset_of(array: Resident) -> int:
    """Of its first element, within the window that a stage binds."""
    return array.spanned()[1]


class Stages(ABC, Generic[Grouped]):
    """The shaders of one job. Calling it runs the job on any operands."""

    def __init__(self, context: Context, compiler: Compiler, job: Grouped, int64: bool) -> None:
        self.context, self.compiler, self.int64 = context, compiler, int64
        self.job: Grouped = job
        self.nbytes, self.source = 0, ""
        self._pieces = 2  # of a tile; few until the check has passed, so that it crosses tiles
        self.compile()

    @classmethod
    def checked(cls, context: Context, compiler: Compiler, job: Grouped) -> Self:
        return compiler.cached(partial(cls._made, context, compiler), job)

    @classmethod
    def _made(cls, context: Context, compiler: Compiler, job: Grouped) -> Self:
        return compiler.checked_reduction(partial(cls, context, compiler, job), cls._check)

    def _check(self) -> None:
        if fault := checking.group_fault(self.job, 3 * PIECE, lambda x, result: self(x, [result])):
            raise ShaderFault(fault)
        self._pieces = _MOST_PIECES

    @abstractmethod
    def compile(self) -> None: ...

    @abstractmethod
    def __call__(self, operands: Sequence[View], results: Sequence[View]) -> None: ...

    def stage(self, shader: Shader) -> Stage:
        context = self.context
        self.source += shader.source
        pipeline = context.compile(shader)
        self.nbytes += estimated_bytes(_STAGE_INSTRUCTIONS)

        def launch(
            values: Mapping[str, int], arrays: Sequence[Resident], invocations: int, each: int
        ) -> None:
            named = {"invocations": invocations, **values}
            windows = [array.spanned()[0] for array in arrays]
            context.dispatch(
                pipeline, [named[name] for name in shader.parameters], windows, invocations, each
            )

        return launch

    def tile_terms(self, instructions: int) -> int:
        """The most terms of a tile, in whole pieces, if each takes so many instructions."""
        context = self.context
        most = min(
            context.max_work // instructions, context.max_invocations, context.max_binding // 16
        )
        return PIECE * min(max(most // PIECE, 1), self._pieces)

    def copy(self, source: View, target: View) -> None:
        streaming.copy(self.context, self.compiler.kernel, source, target)

    def contiguous(self, view: View, element: Type, in_packets: bool = False) -> Resident:
        if (
            isinstance(view, Resident)
            and view.is_contiguous
            and not (in_packets and (view.offset % LANES or view.buffer.foreign))
        ):
            return view
        packed = self.context.empty(view.shape, element)
        self.copy(view, packed)
        return packed

    @contextmanager
    def written(self, view: View, element: Type) -> Iterator[Resident]:
        """A contiguous array whose elements end up in `view`."""
        if isinstance(view, Resident) and view.is_contiguous:
            yield view
        else:
            yield (packed := self.context.empty(view.shape, element))
            self.copy(packed, view)

    def zeros(self, count: int, element: Type) -> Resident:
        array = self.context.empty((count,), element)
        self.context.clear(array)
        return array


def require_few(terms: int) -> None:
    if terms > MAX_TERMS:
        raise ValueError(
            f"on an adapter, segments and bins take at most {MAX_TERMS:,} terms, not {terms:,}; "
            "use device='host'"
        )
