"""Prefixes, segments and bins are exact sums, rounded once: against fractions, and `sum`."""

import itertools

import numpy as np
import oracle
import pytest
from support import normal

import gpufma
from gpufma import DoubleWord
from gpufma.backends.llvm.runtime import groups, reducing
from gpufma.backends.reference.backend import REFERENCE
from gpufma.core import cases
from gpufma.placement.device import on_host
from gpufma.testing import assert_same_bits

ON_REFERENCE = on_host(REFERENCE)


def wide(fmt, count, seed=0):
    """Finite terms over half of the range, of which the larger ones cancel a little later."""
    random = np.random.default_rng(seed)
    x = np.ldexp(
        normal("f8", count, seed=seed), random.integers(-fmt.bias // 2, fmt.bias // 2, count)
    )
    x[5::7] = -x[:-5:7][: len(x[5::7])]
    return x.astype(fmt.dtype)


def each_sum(x, offsets, **options):
    return np.array(
        [gpufma.sum(x[a:b], device="host", **options) for a, b in itertools.pairwise(offsets)]
    )


def uneven_offsets(length, seed=0):
    """With empty segments, short ones, and some that are far longer; they miss both ends."""
    lengths = np.random.default_rng(seed).choice(
        [0, 1, 2, 5, 40, 513, 1400], 400, p=[0.2, 0.2, 0.2, 0.27, 0.1, 0.02, 0.01]
    )
    offsets = 3 + np.cumsum(lengths)
    return offsets[offsets < length]


@pytest.mark.parametrize("rounding", oracle.MODES)
def test_every_prefix_is_rounded_once(device, fmt, rounding):
    x = np.stack([normal(fmt.dtype, 1300), wide(fmt, 1300)])
    for row, actual in zip(x, gpufma.cumsum(x, 1, rounding=rounding, device=device)):
        exact = list(itertools.accumulate(oracle.fractions(row)))
        assert_same_bits(actual, oracle.rounded(exact, fmt, rounding))


def test_the_references_prefixes_are_its_sums(fmt):
    x = cases.sums(fmt, 9).view(fmt.dtype)
    for rounding in ("nearest_even", "down"):
        expected = [gpufma.sum(x[:, : k + 1], axis=1, rounding=rounding) for k in range(9)]
        assert_same_bits(
            gpufma.cumsum(x, 1, rounding=rounding, device=ON_REFERENCE), np.stack(expected, 1)
        )


@pytest.mark.parametrize("first", [1e-300, -1e-300, np.inf, np.nan, 1.7e308, -0.0])
def test_one_term_reaches_every_later_prefix(device, first):
    """The others are small integers, so that a tiny first one decides each directed rounding."""
    x = np.rint(normal("f8", 2100) * 9)
    x[:2], x[1500:1502] = first, -first if first > 1 else 0
    for rounding in ("nearest_even", "up"):
        assert_same_bits(
            *(gpufma.cumsum(x, rounding=rounding, device=d) for d in (device, ON_REFERENCE))
        )


def test_sums_that_span_the_whole_range(device):
    """They take the most turns of a shader's loops, of which Mesa 22.3 allows 65,535."""
    x = np.tile([1.7e308, -5e-324, -1.7e308, 5e-324, 1.0, 1e308, -1e308], 2400)
    offsets = np.minimum(np.arange(2000) * 512, len(x))
    for call in (
        lambda **d: gpufma.cumsum(x[:2100], rounding="up", **d),
        lambda **d: gpufma.vecdot(x, np.abs(x), segments=offsets, rounding="up", **d),
    ):
        assert_same_bits(call(device=device), call(device=ON_REFERENCE))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3, 700, 2), 1), ((40, 600), 0), ((900, 3), -1), ((5, 4), None), ((0, 3), 0), ((), None)],
)
def test_prefixes_along_any_axis(device, shape, axis):
    x = wide(oracle.FORMATS["float32"], int(np.prod(shape))).reshape(shape)
    expected = gpufma.cumsum(x, axis, dtype="f8", device=ON_REFERENCE)
    for given in (x, gpufma.asarray(x.T.copy(), device=device).T):
        assert_same_bits(gpufma.cumsum(given, axis, dtype="f8", device=device), expected)
    for whole in (x.view("i4"), x.view("u4"), x > 0):
        assert_same_bits(gpufma.cumsum(whole, axis, device=device), np.cumsum(whole, axis))


@pytest.mark.parametrize("rounding", ["nearest_even", "down"])
def test_segments_of_any_lengths(device, fmt, rounding):
    x, offsets = wide(fmt, 9000), uneven_offsets(9000)
    x[[100, 4000]] = np.inf, -0.0
    actual = gpufma.sum(x, segments=offsets, rounding=rounding, device=device)
    assert_same_bits(actual, each_sum(x, offsets, rounding=rounding))


def test_a_sparse_product_stays_on_the_device(device):
    indptr = uneven_offsets(5000, 1).astype("i4")
    data, x, b = (
        normal("f8", 5000),
        normal("f8", 300, seed=1),
        normal("f8", len(indptr) - 1, seed=2),
    )
    indices = np.random.default_rng(0).integers(300, size=5000)
    products = [p * q for p, q in zip(oracle.fractions(data), oracle.fractions(x[indices]))]
    exact = [sum(products[i:j], own) for i, j, own in zip(indptr, indptr[1:], oracle.fractions(b))]
    data, x, indices, indptr = (
        gpufma.asarray(a, device=device) for a in (data, x, indices, indptr)
    )
    pair = gpufma.vecdot(data, x[indices], segments=indptr, add=b, dtype=DoubleWord)
    high = oracle.rounded(exact, oracle.FORMATS["float64"])
    assert_same_bits(pair.hi, high)
    assert np.asarray(pair.lo).tolist() == [
        float(a - b) for a, b in zip(exact, oracle.fractions(high))
    ]


def test_segments_broadcast_and_take_masks_and_integers(device):
    x, y, offsets = normal("f4", 2, 1, 700), normal("f4", 3, 700).astype(">f4"), [0, 0, 650, 700]
    pieces = [(x[..., a:b], y[..., a:b]) for a, b in itertools.pairwise(offsets)]
    for call in (
        lambda x, y, **options: gpufma.vecdot(x, y, **options),
        lambda x, y, **options: gpufma.sum(y, axis=-1, where=x[0] > 2, **options),
        lambda x, y, **options: gpufma.sum(x.view("i4"), axis=-1, **options),
    ):
        expected = np.stack([call(*own) for own in pieces], -1)
        assert_same_bits(call(x, y, segments=offsets, device=device), expected)
    assert gpufma.sum(x[..., :0], segments=[0, 0], device=device).tolist() == [[[0]], [[0]]]
    assert gpufma.sum(x, segments=[4], device=device).shape == (2, 1, 0)


def distributions(count):
    random = np.random.default_rng(3)
    yield random.integers(200, size=count)
    yield random.integers(3 * count, size=count).astype("u4")
    yield np.minimum(random.zipf(1.5, count), 999).astype("i2")
    yield np.full(count, 2)


def by_group(keys, weights, length, **options):
    order = np.argsort(keys)
    return gpufma.sum(
        weights[order],
        segments=keys[order].searchsorted(np.arange(length + 1)),
        device="host",
        **options,
    )


@pytest.mark.parametrize("rounding", ["nearest_even", "down"])
def test_bins_of_any_distribution(device, fmt, rounding):
    weights = wide(fmt, 3000)
    weights[[7, 9]] = np.nan, -0.0
    for keys in distributions(3000):
        expected = by_group(keys, weights, max(keys.max() + 1, 250), rounding=rounding)
        assert_same_bits(
            gpufma.bincount(keys, weights, 250, rounding=rounding, device=device), expected
        )


def test_bins_of_views_and_other_byte_orders(device):
    keys, weights = np.random.default_rng(0).integers(9, size=600), normal("f4", 600)
    expected = by_group(keys[::-2], weights[::2], 9)
    for own in (keys, keys.astype(">i4")):
        assert_same_bits(
            gpufma.bincount(own[::-2], weights.astype(">f4")[::2], device=device), expected
        )


def test_keys_are_counted(device):
    for keys in distributions(5000):
        assert_same_bits(gpufma.bincount(keys[::-1], device=device), np.bincount(keys))
    assert gpufma.bincount([], minlength=2, device=device).tolist() == [0, 0]
    keys = gpufma.asarray([1, 1, 3], "u8", device)
    assert np.bincount(keys, [0.1, 0.2, -0.0]).tolist() == [0, 0.30000000000000004, 0, 0]


def check_large_jobs(device):
    x, offsets = wide(oracle.FORMATS["float64"], 9000), uneven_offsets(9000)
    keys = np.random.default_rng(0).integers(300, size=9000)
    for call in (
        lambda **d: gpufma.cumsum(x, **d),
        lambda **d: gpufma.cumsum(normal("f4", 2, 4500), 1, **d),
        lambda **d: gpufma.cumsum(keys, **d),
        lambda **d: gpufma.vecdot(x, x[::-1], segments=offsets, add=1.0, **d),
        lambda **d: gpufma.sum(x, segments=np.arange(9001) // 3 * 3, **d),
        lambda **d: gpufma.sum(x, segments=[1, 2, 8000, 8001], **d),
        lambda **d: gpufma.bincount(keys, x, **d),
        lambda **d: gpufma.bincount(keys % 3, normal("f4", 9000), **d),
    ):
        assert_same_bits(call(device=device), call(device=ON_REFERENCE))


def test_an_adapter_cuts_large_jobs_into_tiles(cramped):
    check_large_jobs(cramped)


def test_the_host_cuts_them_into_tasks(monkeypatch):
    monkeypatch.setattr(reducing, "LEAST_TASK", 256)
    monkeypatch.setattr(reducing, "MOST_TASK", 1024)
    monkeypatch.setattr(groups, "TABLE_BYTES", 4096)
    check_large_jobs("host")


@pytest.mark.parametrize("offsets", [[0, 3, 2, 5], [-1, 2], [0, 6], [2**40], [0, 2**32 + 1]])
def test_bad_offsets_are_named(device, offsets):
    x = gpufma.ones(5, device=device)
    with pytest.raises(ValueError, match=r"must not decrease.*segments\[\d\] is"):
        gpufma.sum(x, segments=offsets)
    with pytest.raises(ValueError, match="must not decrease"):
        np.asarray(gpufma.sum(x, segments=gpufma.asarray(offsets, "i8", device)))
        device.synchronize()


X = np.ones(3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gpufma.sum(X, segments=[0.0, 1.0]), TypeError, "segments must be integers"),
        (lambda: gpufma.sum(X, segments=[]), ValueError, "vector of offsets"),
        (lambda: gpufma.sum([X, X], axis=0, segments=[0, 1]), ValueError, "last axis"),
        (lambda: gpufma.bincount([1, -2, 0]), ValueError, "negative key, and one is -2"),
        (lambda: gpufma.bincount([0, 10**12]), ValueError, "1,000,000,000,000 is too large"),
        (lambda: gpufma.bincount([2**70]), ValueError, "keys of bincount must fit 64 bits"),
        (lambda: gpufma.bincount(X), TypeError, "must be integers, not float64"),
        (lambda: gpufma.bincount([0, 1], X), ValueError, r"\(2,\) and \(3,\)"),
        (lambda: gpufma.bincount([0], minlength=-1), ValueError, "minlength"),
        (lambda: gpufma.bincount([0], np.int32([1])), TypeError, "astype"),
        (lambda: gpufma.cumsum(DoubleWord(X)), TypeError, "plain numbers"),
        (lambda: gpufma.cumsum(np.int32([1]), dtype="f8"), TypeError, "astype"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
