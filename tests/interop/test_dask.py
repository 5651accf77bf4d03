"""Dask arrays stay lazy, and give the same bits for any chunks, on real worker processes."""

import pickle

import numpy as np
import oracle
import pytest
from support import normal, optional

import gpufma
from gpufma.ir.trees import leaves
from gpufma.testing import assert_same_bits

dask, da, distributed = map(optional, ("dask", "dask.array", "distributed"))

X = normal("f8", 40, 300) * 2.0 ** np.random.default_rng(1).integers(-300, 300, (40, 300))


def calls(x, **options):
    shifted = gpufma.kernel(lambda x, y, s: (gpufma.fma(x, y, s), x < y))
    return [
        *shifted(x, X[0], 0.1, **options),
        gpufma.polyval([1, 2, 3], gpufma.astype(x, "bfloat16", **options), **options),
        gpufma.sum(x, **options),
        gpufma.sum(x, axis=0, keepdims=True, dtype="f4", rounding="up", **options),
        gpufma.sum(x, axis=1, dtype=gpufma.DoubleWord, **options).lo,
        gpufma.dot(x[0], x[1], add=1, **options),
        gpufma.matmul(x, X[:3].T, add=x[:, :1], **options),
        gpufma.max(x, axis=1, **options),
        gpufma.all(x, **options),
    ]


@pytest.mark.parametrize("chunks", [(40, 300), (7, 41), ((0, 40), (1, 0, 299))])
def test_any_chunks(chunks):
    def refuse(*args, **options):
        raise AssertionError("computed too early")

    with dask.config.set(scheduler=refuse):
        lazy = calls(da.from_array(X, chunks))
    assert all(isinstance(result, da.Array) for result in lazy)
    assert [result.dtype for result in lazy] == [result.dtype for result in calls(X)]
    assert_same_bits(dask.compute(*lazy), tuple(calls(X)))


def test_specials_and_zeros_merge(fmt):
    terms = oracle.hard(fmt)
    for rounding in ("nearest_even", "down"):
        lazy = gpufma.sum(da.from_array(terms, (1, 9000)), axis=0, rounding=rounding)
        assert_same_bits(lazy.compute(), gpufma.sum(terms, axis=0, rounding=rounding))


def test_worker_processes_open_their_own_device(gpufma_device):
    assert pickle.loads(pickle.dumps(gpufma_device)) is gpufma_device
    options = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        results = dask.compute(*calls(da.from_array(X, (20, 100)), device=gpufma_device))
        loaded = client.run(lambda: "wgpu" in __import__("sys").modules)
    assert any(loaded.values())
    assert_same_bits(results, tuple(calls(X, device="host")))


def test_errors():
    x = da.ones(3)
    for call, message in [
        (lambda: gpufma.abs(x, out=np.empty(3)), "lazy"),
        (lambda: gpufma.add(x, gpufma.zeros(3, device="host")), "np.asarray"),
        (lambda: gpufma.abs(x.astype("i2")), "astype"),
        (lambda: gpufma.sum(x[x > 0]), "compute_chunk_sizes"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def declared_as(dtype, block):
    return da.from_delayed(dask.delayed(block), block.shape, dtype=dtype).rechunk(2)


@pytest.mark.parametrize("call", [gpufma.sum, gpufma.max, gpufma.negative])
def test_blocks_of_another_dtype_than_declared(call):
    values = np.float32([1, 2, 3, 4])
    assert_same_bits(call(declared_as("f8", values)).compute(), call(values.astype("f8")))
    for block in (values.astype("f8"), values.astype("i4")):
        with pytest.raises(TypeError, match=str(block.dtype)):
            call(declared_as("f4", block)).compute()


def test_numpy_operands_are_copied_at_the_call():
    x, values = da.from_array(np.array([1.0, 2.0]), 1), np.array([1.0, 2.0])
    lazy = (
        gpufma.polyval(values, x),
        gpufma.add(values, x),
        gpufma.dot(values, x, add=values[:1].reshape(())),
    )
    values[:] = 0
    assert_same_bits(dask.compute(*lazy), ([3.0, 4.0], [2.0, 4.0], 6.0))


def test_integers_are_cast_lazily():
    pair = gpufma.astype(da.from_array(np.array([2**53 + 1, 3]), 1), gpufma.DoubleWord)
    assert_same_bits(dask.compute(pair.hi, pair.lo), ([2.0**53, 3.0], [1.0, 0.0]))


WIDE = np.ldexp(normal("f8", 12, 10), np.arange(120).reshape(12, 10) % 7 * 40)
WIDE[3, :4], WIDE[4], WIDE[5, 2], WIDE[6, :5] = (
    (1e308, 1e308, -1e308, -1e308),
    -0.0,
    np.inf,
    [1, -1, 0, 0, 0],
)
KEYS = np.arange(120).reshape(12, 10) * 7 % 9
HALVED = gpufma.kernel(lambda x, y: (x / 2 - y, x > y))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, k: gpufma.cumsum(x, 1, rounding="down"),
        lambda x, k: gpufma.cumsum(x, 0, dtype="f4"),
        lambda x, k: gpufma.cumsum(k.astype("u4")),
        lambda x, k: gpufma.bincount(k.ravel(), x.ravel(), 12),
        lambda x, k: gpufma.bincount(
            KEYS.ravel() // 4 + np.arange(120) // 10, x.ravel(), rounding="down"
        ),
        lambda x, k: gpufma.bincount(k.ravel()),
        lambda x, k: (gpufma.mean(x, 1), gpufma.std(x[:3], ddof=1), gpufma.linalg.norm(x, axis=0)),
        lambda x, k: gpufma.var(x[:, :3], 1, where=k[:, :3] > 2, keepdims=True),
        lambda x, k: gpufma.mean(k, dtype=gpufma.DoubleWord).lo,
        lambda x, k: HALVED.sum(x, WIDE[0], axis=0) + HALVED.max(x, 1.0),
        lambda x, k: (gpufma.argmax(x), gpufma.argmin(x, 1), gpufma.count_nonzero(x, 0)),
        lambda x, k: (gpufma.sum(k), gpufma.min(k, axis=1), gpufma.sum(x, axis=1, where=k > 7)),
        lambda x, k: (gpufma.take(x, KEYS[:2] - 3, 1, mode="clip"), gpufma.take(WIDE, k)),
        lambda x, k: (
            gpufma.stack([x, WIDE], 1),
            gpufma.concatenate([k, k.astype("i4")]),
            gpufma.ones_like(x),
        ),
        lambda x, k: (gpufma.ldexp(x, k), *gpufma.frexp(x), gpufma.clip(k, 2, 5)),
    ],
)
def test_whole_programs_stay_lazy_and_exact(call):
    actual = call(da.from_array(WIDE, (5, 4)), da.from_array(KEYS, (7, 3)))
    assert all(isinstance(x, da.Array) for x in leaves(actual))
    assert_same_bits(dask.compute(*leaves(actual)), tuple(leaves(call(WIDE, KEYS))))
