"""`host` is the host as each kind of processor that this one can stand in for."""

import functools

import pytest
from support import missing

from gpufma.backends.llvm.backend import LlvmBackend
from gpufma.backends.llvm.codegen.emitter import Processor
from gpufma.backends.llvm.runtime import jit
from gpufma.placement.device import on_host
from tools.platforms import faults

_BASELINE = frozenset({"64bit", "cmov", "cx8", "sse", "sse2"})
_OTHERS = {
    "baseline": Processor("x86_64", "x86-64", _BASELINE),
    "avx2": Processor("x86_64", "x86-64", _BASELINE | {"avx2", "fma", "f16c"}),
}


@pytest.fixture(autouse=True)
def this_processor():
    try:
        return jit.this_processor()
    except jit.CannotCompile as reason:
        missing(f"a code generator ({reason})")


@functools.cache
def _host(processor):
    return on_host(LlvmBackend(processor))


@pytest.fixture(params=[*_OTHERS, "this"])
def host(request, this_processor):
    """The test fails if the reference has to step in."""
    processor = _OTHERS.get(request.param, this_processor)
    if not processor.features <= this_processor.features:
        pytest.skip(f"this processor cannot run {request.param} code")
    with faults.noted() as given_up:
        yield _host(processor)
    assert given_up == []
