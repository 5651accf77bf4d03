"""Working memory does not grow with the data, in any public function."""

import inspect
import tracemalloc

import numpy as np
import pytest

import gpufma
from gpufma import DoubleWord
from gpufma.array import casting, handle
from gpufma.backends.llvm.backend import LlvmBackend
from gpufma.backends.llvm.runtime import threads
from gpufma.backends.reference import groups
from gpufma.backends.wgpu import backend
from gpufma.backends.wgpu.reductions import stages
from gpufma.backends.wgpu.runtime import staging
from gpufma.core import caching
from gpufma.ir.trees import leaves
from gpufma.placement.device import wgpu_backend

N = 1 << 18
twice = gpufma.kernel(lambda x: gpufma.loop(2, lambda i, s: s + s, x))


def in_place(update):
    def call(x, a, **options):
        update(x, a)

    return call


def assign(target, value):
    target[...] = value


def rows(x):
    return x.reshape(2, -1)


# Each takes a NumPy vector, an Array that equals it, and `device=`.
CALLS = {
    "asarray": lambda x, a, **d: gpufma.asarray(x, "f2", **d),
    "asarray of integers": lambda x, a, **d: gpufma.asarray(x.view("i4"), "f4", **d),
    "asarray of pairs": lambda x, a, **d: gpufma.asarray(x.view("i8"), DoubleWord, **d),
    "astype": lambda x, a, **d: gpufma.astype(a, "f2", **d),
    "astype of integers": lambda x, a, **d: gpufma.astype(x.view("i8"), "f2", **d),
    "empty": lambda x, a, **d: gpufma.empty(x.shape, **d),
    "zeros": lambda x, a, **d: gpufma.zeros(x.shape, **d),
    "full": lambda x, a, **d: gpufma.full(x.shape, x, "f2", **d),
    "where": lambda x, a, **d: gpufma.where(x.view("?")[::4], a, x, **d),
    "ldexp": lambda x, a, **d: gpufma.ldexp(a, x.view("i4"), **d),
    "polyval": lambda x, a, **d: gpufma.polyval(x[:3], x, **d),
    "kernel": lambda x, a, **d: twice(a, out=a, **d) is None,
    "grad": lambda x, a, **d: gpufma.grad(twice)(x, **d),
    "DoubleWord": lambda x, a, **d: DoubleWord(a),
    "sum into pairs": lambda x, a, **d: gpufma.sum(rows(a), axis=0, dtype=DoubleWord, **d),
    "sum of a view": lambda x, a, **d: gpufma.sum(a.reshape(-1, 4)[:, 1:], **d),
    "max of a view": lambda x, a, **d: gpufma.max(a.reshape(-1, 4)[:, :2], **d),
    "dot": lambda x, a, **d: gpufma.dot(x, a, **d),
    "vecdot": lambda x, a, **d: gpufma.vecdot(rows(x), rows(a), axis=0, **d),
    "matmul": lambda x, a, **d: gpufma.matmul(a.reshape(-1, 2), x[:2], **d),
    "arange": lambda x, a, **d: gpufma.arange(x.size, dtype="f4", **d),
    "ones": lambda x, a, **d: gpufma.ones(x.shape, **d),
    "full_like": lambda x, a, **d: gpufma.full_like(a, 2, **d),
    "broadcast_to": lambda x, a, **d: gpufma.broadcast_to(a, (2, x.size), **d) is None,
    "stack": lambda x, a, **d: gpufma.stack([x, a], 1, **d),
    "concatenate": lambda x, a, **d: gpufma.concatenate([x.view("f2"), a], **d),
    "take": lambda x, a, **d: gpufma.take(a[::-1], a.view("i4"), mode="wrap", **d),
    "bincount": lambda x, a, **d: gpufma.bincount(np.broadcast_to(np.int32(3), x.shape), **d),
    "segments": lambda x, a, **d: gpufma.vecdot(x, a, segments=[0, 3, x.size], **d),
    "fused sum": lambda x, a, **d: twice.sum(a.reshape(-1, 64), axis=1, **d),
    "norm": lambda x, a, **d: gpufma.linalg.norm(x, **d),
    "sum where": lambda x, a, **d: gpufma.sum(a, where=x.view("?")[::4], **d),
    "Array": lambda x, a, **d: np.asarray(rows(a).T, "f2"),
    "Array.copy": lambda x, a, **d: a[::-1].copy(),
    "Array.to_device": lambda x, a, **d: (
        a[::-1].to_device("host") if a.device.kind != "host" else 0
    ),
    "NumPy in, Array out": in_place(lambda x, a: gpufma.add(a, x, out=a)),
    "Array in, NumPy out": in_place(lambda x, a: gpufma.add(a, 1, out=x)),
    "assignment": in_place(lambda x, a: assign(a, x)),
    "widening assignment": in_place(lambda x, a: assign(a, x.view("f2")[::2])),
    "assignment within": in_place(lambda x, a: assign(rows(a)[0], rows(a)[1])),
    "assignment of pairs": in_place(lambda x, a: assign(DoubleWord(*rows(a)), x[::2])),
    "squaring": in_place(lambda x, a: a.__ipow__(2)),
}
for name in ("sum", "max", "min", "any", "all"):
    reduce = getattr(gpufma, name)
    CALLS[name] = lambda x, a, reduce=reduce, **d: (reduce(x, **d), reduce(rows(a), axis=0, **d))
NO_DATA = {"Device", "Kernel", "Report", "devices", "get_device", "probe", "wgsl", "loop"}
for name in sorted(set(gpufma.__all__) - set(CALLS) - NO_DATA):
    function = getattr(gpufma, name)
    arity = sum(
        p.kind is p.POSITIONAL_ONLY for p in inspect.signature(function).parameters.values()
    )
    CALLS[name] = lambda x, a, f=function, arity=arity, **d: f(*(x, a, x)[:arity], **d)


@pytest.fixture
def small_chunks(monkeypatch):
    """Every fixed share of memory, shrunk well below N elements."""
    for module, name in [
        (handle, "_BOX"),
        (casting, "BOX"),
        (groups, "_KEYS"),
    ]:
        monkeypatch.setattr(module, name, N // 8)
    monkeypatch.setattr(staging, "CHUNK_BYTES", N // 2)
    monkeypatch.setattr(stages.Stages, "tile_terms", lambda self, each: N // 8)
    for owner, name in (LlvmBackend, "tiling"), (backend, "_TILING"):
        monkeypatch.setattr(owner, name, getattr(owner, name)._replace(rows_bytes=N, part_bytes=N))
    monkeypatch.setattr(threads, "cores", lambda: 1)


def working_memory(call, size, device, monkeypatch):
    x = np.ones(size, "f4")
    a, peaks = gpufma.asarray(x, device=device), [0]
    with monkeypatch.context() as patch:
        if device.kind != "host":
            pool = wgpu_backend(device).context.pool
            pool.trim()
            allocate, before = pool.allocate, pool._lent_bytes

            def watched(nbytes):
                buffer = allocate(nbytes)
                peaks.append(pool._lent_bytes - before)
                return buffer

            patch.setattr(pool, "allocate", watched)
        tracemalloc.start()
        result = call(x, a, device=device)
        on_host = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return on_host + max(peaks) - sum(getattr(leaf, "nbytes", 0) for leaf in leaves(result))


@pytest.mark.parametrize("name", CALLS)
def test_working_memory_does_not_grow(device, small_chunks, monkeypatch, name):
    # The first call compiles. A temporary of half a byte for each element would show.
    _, small, large = (working_memory(CALLS[name], n, device, monkeypatch) for n in (N, N, 4 * N))
    assert large - small < 1.5 * N


def test_compiled_kernels_are_dropped_by_their_memory(gpufma_device, compiled, monkeypatch):
    context, x = wgpu_backend(gpufma_device).context, np.ones(4, "f2")
    monkeypatch.setattr(context, "compiled", caching.SizedCache(3 << 20, context.forget))
    scaled = gpufma.kernel(lambda x, factor: x * factor, static="factor")
    for factor in (2, 3, 2, 4, 2, 5, 2, 6, 2, 7, 2):
        assert scaled(x, factor, device=gpufma_device)[0] == factor
    compiled.clear()
    counts = [scaled(x, factor, device=gpufma_device)[0] and len(compiled) for factor in (2, 3)]
    assert counts == [0, 1]
    assert len({pipeline for pipeline, _ in context._queue._bind_groups}) <= 5
