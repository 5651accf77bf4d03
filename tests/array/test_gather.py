"""Index arrays, `take`, and the functions that make and join arrays, against NumPy's."""

import numpy as np
import pytest
from support import normal

import gpufma
from gpufma import DoubleWord
from gpufma.testing import assert_same_bits

X = normal("f4", 4, 5, 6)
J, K = np.array([[3, -1], [0, 0]]), np.array([1, -4], "i2")
KEYS = [
    J,
    [2, 0],
    [],
    np.array(2),
    (slice(None), J),
    (..., K),
    (J, K),
    (J, slice(1, None, 2), K),
    (1, slice(None), K),
    (slice(None, None, -1), 2, K),
    (None, K, ..., None),
    (slice(0), J),
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_index_arrays_follow_numpy(device, key):
    assert_same_bits(gpufma.asarray(X, device=device)[key], X[key])


def test_views_and_indices_on_the_device(device):
    x, j = (gpufma.asarray(array, device=device) for array in (X, J))
    assert_same_bits(x.T[::-2][j % 3], X.T[::-2][J % 3])
    assert_same_bits(x[0, 0][j[0, 0]], X[0, 0, 3])
    pair = gpufma.astype(x, DoubleWord) / 3
    assert_same_bits(pair[j].lo, np.asarray(pair.lo)[J])


@pytest.mark.parametrize("mode", ["raise", "clip", "wrap"])
@pytest.mark.parametrize("axis", [None, -2])
def test_take(device, mode, axis):
    indices = J if mode == "raise" else J * 1000 + 1
    for x in (X, X.astype(">f4")[::-1]):
        assert_same_bits(
            gpufma.take(x, indices, axis, mode=mode, device=device),
            np.take(x, indices, axis, mode=mode),
        )


def test_an_array_larger_than_a_binding(cramped):
    x, j = normal("f8", 9000), np.random.default_rng(0).integers(-9000, 9000, 700)
    array = gpufma.asarray(x, device=cramped)
    assert_same_bits(array[j], x[j])
    assert_same_bits(gpufma.take(x, 8999, device=cramped), x[-1])
    with pytest.raises(IndexError):
        np.asarray(array[gpufma.asarray(j + 400, device=cramped)])


def test_numpys_indices_fail_at_the_call(device):
    x = gpufma.asarray(X, device=device)
    for call, error, message in [
        (lambda: x[:, [0, 5]], IndexError, "index 5 is out of range for an axis of length 5"),
        (lambda: gpufma.take(X, [-121], device=device), IndexError, "index -121 is"),
        (lambda: x[:0][[0]], IndexError, "no index"),
        (lambda: x[[2**70]], IndexError, "64 bits"),
        (lambda: x[[1.0]], IndexError, "not float64"),
        (lambda: x[x > 0], IndexError, "gpufma.where"),
        (lambda: gpufma.take(x, x), TypeError, "not float32"),
        (lambda: gpufma.take(x, [0], mode="fill"), ValueError, "unknown mode"),
        (lambda: x.__setitem__([0], 1), IndexError, "bincount"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize(
    "given", [(5,), (2, -7, -3), (3, 3), (0.5, 3), (0, 1, 0.125), (2**62, 2**62 + 3)]
)
def test_arange(device, given):
    assert_same_bits(gpufma.arange(*given, device=device), np.arange(*given))


def test_constructors(device):
    x = gpufma.asarray(X, device=device)
    assert_same_bits(gpufma.arange(3, dtype="f2", device=device), np.float16([0, 1, 2]))
    assert_same_bits(gpufma.ones((2, 1), "u8", device), np.ones((2, 1), "u8"))
    for made, expected in [
        (gpufma.zeros_like(x.T), np.zeros_like(X.T)),
        (gpufma.ones_like(x, bool), np.ones_like(X, bool)),
        (gpufma.full_like(J, 7, device=device), np.full_like(J, 7)),
    ]:
        assert made.device is device
        assert_same_bits(made, expected)
    with pytest.raises(ValueError, match="not 0"):
        gpufma.arange(0, 1, 0)
    with pytest.raises(OverflowError):
        gpufma.arange(2**31 - 1, 2**31 + 1, dtype="i4", device=device)


@pytest.mark.parametrize("axis", [0, -1])
def test_joining(device, axis):
    parts = [X, X[::-1].astype("f2"), X * np.nan]
    arrays = [gpufma.asarray(X, device=device), *parts[1:]]
    for ours, theirs in (gpufma.stack, np.stack), (gpufma.concatenate, np.concatenate):
        assert ours(arrays, axis).device is device and type(ours(parts, axis)) is np.ndarray
        assert_same_bits((ours(arrays, axis), ours(parts, axis)), (theirs(parts, axis),) * 2)
    assert_same_bits(
        gpufma.stack([arrays[0][0, 0, 0], arrays[0].max()]), np.stack([X[0, 0, 0], X.max()])
    )
    assert gpufma.concatenate([DoubleWord(X) / 3, X], None).lo.shape == (240,)


def test_joining_refuses_what_does_not_fit():
    for call, error, message in [
        (lambda: gpufma.stack([X, X[1:]]), ValueError, "one shape"),
        (lambda: gpufma.concatenate([X, X[:, 1:]]), ValueError, "cannot be joined"),
        (lambda: gpufma.concatenate([]), ValueError, "at least one"),
        (lambda: gpufma.stack([J, J * 1.0]), TypeError, "astype"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_views_with_other_axes(device):
    x = gpufma.asarray(X, device=device)
    wide = gpufma.broadcast_to(x[0, :, :1], (2, 5, 3))
    assert_same_bits(wide + 1, np.broadcast_to(X[0, :, :1], (2, 5, 3)) + 1)
    assert_same_bits((x.mT, gpufma.permute_dims(x, (1, -1, 0))), (X.mT, X.transpose(1, 2, 0)))
    with pytest.raises(ValueError, match="read-only"):
        wide += 1
