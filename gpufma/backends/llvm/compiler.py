"""Gives each job its machine code for one processor. None is used unchecked."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar, cast

from gpufma.backends.llvm import checks
from gpufma.backends.llvm.codegen import digits, folding, maps, walks
from gpufma.backends.llvm.codegen.emitter import Module, Processor
from gpufma.backends.llvm.codegen.folding import FoldForm
from gpufma.backends.llvm.codegen.folds import levels_to_round
from gpufma.backends.llvm.codegen.maps import MapForm
from gpufma.backends.llvm.runtime import jit
from gpufma.backends.llvm.runtime.jit import CannotCompile, Library
from gpufma.backends.llvm.runtime.mapping import CompiledMap
from gpufma.backends.llvm.runtime.reducing import CompiledDigits, CompiledFold
from gpufma.core.caching import Sized, SizedCache
from gpufma.ir.jobs import Reduction, Sum

Compiled = TypeVar("Compiled", bound=Sized)
Key = TypeVar("Key")

_COMPILED_BYTES = 1 << 26
_FAULT_BYTES = 1 << 12


class Compiler:
    """Each method raises CannotCompile if there is no code that passes its check."""

    def __init__(self, processor: Processor | None) -> None:
        self._given = processor
        self._known = SizedCache[object](_COMPILED_BYTES)

    @cached_property
    def processor(self) -> Processor:
        return self._given or jit.this_processor()

    @cached_property
    def _shared(self) -> Library:
        module = Module(self.processor)
        maps.write_driver(module, walks.write_shared(module))
        return Library(module)

    def written(self, write: Callable[[Module, Key, walks.Shared], None], job: Key) -> Library:
        module = Module(self.processor)
        write(
            module,
            job,
            walks.Shared(*map(self._shared.addresses.__getitem__, walks.Shared._fields)),
        )
        return Library(module)

    def cached(self, make: Callable[[Key], Compiled], key: Key) -> Compiled:
        """A failure is kept too, as its message."""
        found = self._known.get((make.__name__, key))
        if found is None:
            with jit.lock:
                found = self._known.get((make.__name__, key))
                if found is None:
                    try:
                        found = compiled = make(key)
                        self._known.put((make.__name__, key), compiled, compiled.nbytes)
                    except CannotCompile as fault:
                        found = self._known.put((make.__name__, key), str(fault), _FAULT_BYTES)
        if isinstance(found, str):
            raise CannotCompile(found)
        return cast("Compiled", found)

    def _map(self, form: MapForm) -> CompiledMap:
        module = Module(self.processor)
        maps.write_body(module, form)
        compiled = CompiledMap(self.processor, form, Library(module), self._shared)
        checks.check_map(compiled)
        return compiled

    def _fold(self, form: FoldForm) -> CompiledFold:
        compiled = CompiledFold(self.processor, form, self.written(folding.write_fold, form))
        checks.check_fold(form.job, compiled)
        return compiled

    def _digits(self, job: Sum) -> CompiledDigits:
        compiled = CompiledDigits(job, self.written(digits.write_digits, job))
        checks.check_digits(job, compiled)
        return compiled

    def map(self, form: MapForm) -> CompiledMap:
        return self.cached(self._map, form)

    def fold(self, job: Reduction) -> CompiledFold:
        return self.fold_of(
            FoldForm(job.plain(), levels_to_round(job)) if isinstance(job, Sum) else FoldForm(job)
        )

    def fold_of(self, form: FoldForm) -> CompiledFold:
        return self.cached(self._fold, form)

    def digits(self, job: Sum) -> CompiledDigits:
        return self.cached(self._digits, job.plain())
