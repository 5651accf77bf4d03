"""Elementwise programs on an adapter: their preparation and their self-check."""

import gc
import weakref

import numpy as np
import pytest
from support import normal

import gpufma
from gpufma.backends.wgpu.codegen import records
from gpufma.backends.wgpu.codegen.costs import needs_slicing
from gpufma.backends.wgpu.codegen.layout import Access, Layout
from gpufma.backends.wgpu.runtime.kernels import CompiledKernel
from gpufma.core.caching import SizedCache
from gpufma.core.types import FLOAT32, INDEX
from gpufma.ir.jobs import Map
from gpufma.ir.slicing import Slice
from gpufma.ir.tracing import program_of, trace_function
from gpufma.ops.arithmetic import ADD
from gpufma.placement.device import wgpu_backend
from gpufma.testing import assert_same_bits

ADDITION = Map(program_of(ADD, [FLOAT32] * 2))


@pytest.fixture
def backend(gpufma_device):
    return wgpu_backend(gpufma_device)


def put(backend, values):
    array = backend.empty(values.shape, FLOAT32)
    backend.copy(values.view("u4"), array)
    return array


def get(backend, array):
    values = np.empty(array.shape, "f4")
    backend.copy(array, values.view("u4"))
    return values


def test_a_record_gives_its_struct_and_its_words():
    assert records.declaration(Slice).split() == (
        ["struct", "Slice", "{", *(x for name in Slice._fields for x in (f"{name}:", "u32,")), "}"]
    )
    assert records.words(Slice(end=7, begin=2)) == [2, 7, 0, 1, 0]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("arrange", [lambda x: x, lambda x: x.T, lambda x: x[::-1, 1:]])
def test_a_prepared_map_serves_other_arrays_and_keeps_none(backend, arrange, in_place):
    run, buffers = None, []
    for seed in range(2):
        a, b = normal("f4", 2, 20, 30, seed=seed)
        x, y, z = (put(backend, values).arranged(arrange) for values in (a, b, b))
        z = x if in_place else z
        run = run or backend.prepare(ADDITION, [x, y], [z])
        run([x, y], [z])
        assert_same_bits(get(backend, z), arrange(a + b))
        buffers += [weakref.ref(array.buffer) for array in (x, y, z)]
    del x, y, z
    assert [buffer() for buffer in buffers] == [None] * 6


def test_a_prepared_map_lets_the_cache_drop_its_kernel(backend, monkeypatch):
    x = put(backend, np.ones(9, "f4"))
    run = backend.prepare(ADDITION, [x, x], [x])
    monkeypatch.setattr(backend.context, "compiled", SizedCache(1 << 28))
    run([x, x], [x])
    (kernel,) = [weakref.ref(entry.value) for entry in backend.context.compiled._entries.values()]
    backend.context.compiled = SizedCache(1 << 28)
    gc.collect()
    assert kernel() is None
    run([x, x], [x])
    assert_same_bits(get(backend, x), np.full(9, 4, "f4"))


def test_a_loop_count_may_change_between_runs(backend):
    program = trace_function(
        lambda x, n: gpufma.loop(n, lambda i, s: s + 1, x), [FLOAT32, int]
    ).program
    x, run, total = put(backend, np.zeros(5, "f4")), None, 0
    for count in (2, 70_000, 0, 3):
        inputs = [np.array(count, "u4") if t is INDEX else x for t in program.input_types]
        assert needs_slicing(program, inputs) == (count > 3)
        run = run or backend.prepare(Map(program), inputs, [x])
        run(inputs, [x])
        total += count
        assert_same_bits(get(backend, x), np.full(5, total, "f4"))


@pytest.mark.parametrize(("length", "turns"), [(1, 3), (400, 2), (2600, 1)])
def test_the_self_check_keeps_nested_loops_within_one_dispatch(backend, monkeypatch, length, turns):
    """Three turns of each loop would take the longest body past Mesa 22.3's 65,535 iterations."""

    def nested(x, n, depth=3):
        if depth:
            return gpufma.loop(n, lambda i, s: nested(s, n, depth - 1), x)
        for _ in range(length):
            x = gpufma.sqrt(x)
        return x

    program, counts = trace_function(nested, [FLOAT32, int]).program, set()

    def recording(kernel, inputs, *others, launch=CompiledKernel.launch, **options):
        counts.update(int(inputs[loop.end]) for loop in kernel.program.loops)
        launch(kernel, inputs, *others, **options)

    monkeypatch.setattr(CompiledKernel, "launch", recording)
    access = tuple(Access.UNIFORM if t is INDEX else Access.DENSE for t in program.input_types)
    assert backend.checked_plans(program, Layout(access)) == {}
    assert counts == {turns}
