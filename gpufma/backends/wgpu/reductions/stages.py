"""What segments, scans and bins share: compiled stages, contiguous tiles, and the self-check."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Generic, Self, TypeAlias, TypeVar

from gpufma.backends import checking
from gpufma.backends.memory import Resident, View
from gpufma.backends.wgpu.checks import integers
from gpufma.backends.wgpu.codegen.group_shaders import PIECE
from gpufma.backends.wgpu.codegen.templates import Shader
from gpufma.backends.wgpu.compiler import Compiler
from gpufma.backends.wgpu.runtime import streaming
from gpufma.backends.wgpu.runtime.context import Context
from gpufma.backends.wgpu.runtime.errors import ShaderFault, no_right_shader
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

    def __init__(self, context: Context, compiler: Compiler, job: Grouped) -> None:
        self.context, self.compiler = context, compiler
        self.job: Grouped = job
        self.nbytes = 0
        self._pieces = 2  # of a tile; few until the check has passed, so that it crosses tiles
        self.compile()

    @classmethod
    def checked(cls, context: Context, compiler: Compiler, job: Grouped) -> Self:
        return compiler.cached(partial(cls._made, context, compiler), job)

    @classmethod
    def _made(cls, context: Context, compiler: Compiler, job: Grouped) -> Self:
        try:
            stages = cls(context, compiler, job)
            if fault := checking.group_fault(job, 3 * PIECE, lambda x, result: stages(x, [result])):
                raise ShaderFault(fault)
        except ShaderFault as fault:
            raise no_right_shader("this reduction", context.name, fault) from fault
        stages._pieces = _MOST_PIECES
        return stages

    @abstractmethod
    def compile(self) -> None: ...

    @abstractmethod
    def __call__(self, operands: Sequence[View], results: Sequence[View]) -> None: ...

    def stage(self, shader: Shader) -> Stage:
        context = self.context
        integers.check(context, shader.source)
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

    def contiguous(self, view: View, element: Type) -> Resident:
        if isinstance(view, Resident) and view.is_contiguous:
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
