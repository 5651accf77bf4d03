"""Turns LLVM IR into functions of this process, with llvmlite."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from gpufma.backends.llvm.codegen.emitter import Module, Processor

# Held while compiling, so that a fork never copies llvmlite's own lock in the taken state.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


class CannotCompile(RuntimeError):
    """There is no machine code for a job. The message says why."""


@cache
def _binding() -> ModuleType | str:
    """Or the reason why there is none."""
    try:
        from llvmlite import binding

        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.check_jit_execution()
    except (ImportError, OSError) as error:
        return f"llvmlite cannot be used ({error})"
    return binding


def binding() -> ModuleType:
    found = _binding()
    if isinstance(found, str):
        raise CannotCompile(found)
    return found


def this_processor() -> Processor:
    llvm = binding()
    # Under emulation, the process and the machine differ.
    architecture = llvm.get_process_triple().partition("-")[0]
    if architecture in ("aarch64", "arm64"):  # its base has all that we use
        return Processor("aarch64", "generic", frozenset({"neon"}))
    if architecture != "x86_64":
        raise CannotCompile(f"gpufma has no code generator for {architecture}")
    features = frozenset(name for name, has in llvm.get_host_cpu_features().items() if has)
    if not features >= {"avx512bw", "avx512dq", "avx512vl"}:  # LLVM 20 aborts on a part of AVX-512
        features = frozenset(name for name in features if not name.startswith("avx512"))
    return Processor("x86_64", llvm.get_host_cpu_name(), features)


def _machine(processor: Processor) -> Any:
    """Only the listed features count, since a virtual machine may hide some of its processor's."""
    llvm = binding()
    lacking = (
        llvm.get_host_cpu_features().keys() - processor.features
        if processor.architecture == "x86_64"
        else ()
    )
    features = [*(f"-{name}" for name in lacking), *(f"+{name}" for name in processor.features)]
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(processor.name, ",".join(features), opt=2, jit=True)


# Setting a machine up for a processor takes longer than most compilations.
_compiling_machine = cache(_machine)


class Library:
    """The machine code of a module. It is freed with this object."""

    def __init__(self, module: Module) -> None:
        llvm, text = binding(), str(module)
        with lock:
            parsed = llvm.parse_assembly(text, llvm.create_context())
            code = _compiling_machine(module.processor).emit_object(parsed)
            self._engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), _machine(module.processor)
            )
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self.addresses = {
                name: self._engine.get_function_address(name) for name in module.functions
            }
        self._counts = {
            name: len(function.parameters) for name, function in module.functions.items()
        }
        self._entries: dict[str, Callable[..., int]] = {}
        self.nbytes = (1 << 16) + 2 * len(code)

    def entry(self, name: str) -> Callable[..., int]:
        """An entry point, which takes a plan, a tuple of arrays and words. It releases the GIL."""
        if name not in self._entries:
            # ctypes converts an int to a pointer faster than to an integer.
            words = [ctypes.c_void_p] * (self._counts[name] - 2)
            signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.py_object, *words)
            self._entries[name] = signature(self.addresses[name])
        return self._entries[name]
