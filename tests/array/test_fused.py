"""A kernel's own reductions, and what is built on them; and NumPy's functions on Arrays."""

import numpy as np
import pytest
from support import normal

import gpufma
from gpufma import DoubleWord, kernel
from gpufma.backends.llvm.backend import LlvmBackend
from gpufma.backends.wgpu import backend
from gpufma.core.types import INTEGERS
from gpufma.testing import assert_same_bits


@kernel
def pull(x, y, softening):
    distance = y - x
    cube = distance * distance + softening
    return {
        "force": distance / cube,
        "count": (distance > 0).astype("i4"),
        "wide": DoubleWord(x) * y,
    }


@pytest.fixture(params=[False, True], ids=["whole", "tiled"])
def tiles(request, monkeypatch):
    for owner, name in (LlvmBackend, "tiling"), (backend, "_TILING"):
        small = getattr(owner, name)._replace(rows_bytes=3000, part_bytes=3000)
        monkeypatch.setattr(owner, name, small if request.param else getattr(owner, name))
    return request.param


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_a_fused_sum_is_the_sum_of_the_results(device, tiles, axis):
    x, y = normal("f4", 17 + tiles, 1), gpufma.asarray(normal("f4", 200, seed=1), device=device)
    actual = pull.sum(x, y, softening=0.01, axis=axis, keepdims=True)
    for name, terms in pull(x, np.asarray(y), 0.01).items():
        assert_same_bits(actual[name], gpufma.sum(terms, axis=axis, keepdims=True))


@pytest.mark.parametrize("name", ["sum", "max", "min"])
def test_fused_reductions_of_one_result(device, tiles, name):
    x, y = normal("f8", 3, 500 + tiles).T, normal("f8", 4)
    looped = kernel(lambda x, y: gpufma.loop(4, lambda i, s: s * y[i] + 1, x), tables="y")
    for function, args in (kernel(lambda x, k: x * x - k), (x, 2)), (looped, (x, y)):
        for axis in (None, 1):
            expected = getattr(gpufma, name)(function(*args), axis=axis)
            assert_same_bits(getattr(function, name)(*args, axis=axis, device=device), expected)


def test_a_fused_sum_has_a_sums_options_and_errors(device):
    square, x = kernel(lambda x: x * x), normal("f2", 300)
    options = {"dtype": "f4", "rounding": "up", "device": device}
    assert_same_bits(square.sum(x, **options), gpufma.sum(x * x, **options))
    assert square.sum(np.ones((2, 0)), axis=1, device=device).tolist() == [0, 0]
    assert square.sum(3.0, device=device) == 9
    with pytest.raises(ValueError, match="no elements"):
        square.max(x[:0], device=device)
    with pytest.raises(IndexError):
        kernel(lambda y, j: y[j], tables="y").sum(x, np.int32([1, 300]), device=device)


@pytest.mark.parametrize("rounding", ["nearest_even", "down"])
def test_a_sum_where(device, rounding):
    x, mask = normal("f4", 4, 300), normal("f4", 4, 300, seed=1) > 0
    x[~mask], mask[0], x[1] = np.nan, False, -0.0
    expected = np.array([gpufma.sum(row[own], rounding=rounding) for row, own in zip(x, mask)])
    assert_same_bits(gpufma.sum(x, axis=1, where=mask, rounding=rounding, device=device), expected)
    assert gpufma.sum(np.int32([[1, 2, 4]] * 2), where=[True, False, True], device=device) == 10


@pytest.mark.parametrize("element", INTEGERS.values(), ids=str)
def test_reductions_of_integers(device, element):
    x = element.hard_cases(20_011).view(element.dtype)
    for name in ("sum", "max", "min", "count_nonzero", "all"):
        for axis in (None, 0):
            assert_same_bits(
                getattr(gpufma, name)(x, axis=axis, device=device), getattr(np, name)(x, axis=axis)
            )


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_argmax_gives_the_first_position(device, axis):
    x = np.rint(normal("f4", 3, 70_001))
    x[0], x[1, [66_000, 70_000]] = np.copysign(0, x[0]), np.nan
    for given in (x, x[::2], x[:, :9].view("u4") if axis is None else x > 2):
        for name in ("argmax", "argmin"):
            actual = getattr(gpufma, name)(
                gpufma.asarray(given, device=device), axis, keepdims=bool(axis)
            )
            assert_same_bits(actual, getattr(np, name)(given, axis, keepdims=bool(axis)))


def test_numpys_functions_reach_ours(device, monkeypatch):
    x = np.float32([[1, -2, 4], [8, 0.5, 0]])
    calls = [
        lambda x: np.sum(x, 1, np.float64, None, True),
        lambda x: np.add.reduce(x) + np.maximum.reduce(x) * np.minimum.reduce(x, None),
        lambda x: np.add.accumulate(x, 1) + np.add.accumulate(x),
        lambda x: np.logical_or.reduce(x > 4) ^ np.logical_and.reduce(x > 0, keepdims=True),
        lambda x: np.stack([*divmod(x.astype("i4"), -3), *divmod(7, x.astype("i4") | 1)]),
        lambda x: np.bincount(x[0] > 0, x[1].astype("f8")) + np.bincount(x[1] > 0).astype("f8"),
        lambda x: np.dot(x, x.T),
        lambda x: np.stack([np.amax(x, 0), x.min(0), x.mean(0), np.var(x, axis=0, ddof=1)], axis=1),
        lambda x: np.concatenate([np.zeros_like(x), np.full_like(x, 2)], None),
        lambda x: np.where(x > 0, np.maximum(x, 2), np.clip(x, a_min=-1, a_max=None)),
        lambda x: np.take(np.cumsum(x), np.argmax(x, axis=1)),
        lambda x: np.linalg.norm(np.transpose(np.broadcast_to(x[0, :1], (2, 4))), axis=0),
        lambda x: np.frexp(np.ldexp(np.square(x), 2))[1] + np.count_nonzero(np.signbit(x)),
    ]
    array = gpufma.asarray(x, device=device)
    for call in calls:
        actual = call(array)
        assert isinstance(actual, gpufma.Array)
        assert_same_bits(actual, call(x))
    monkeypatch.setattr(gpufma.Array, "__array__", lambda *_, **__: pytest.fail("it downloaded"))
    for call in (
        np.sort,
        np.median,
        np.exp,
        np.multiply.reduce,
        lambda x: np.add.reduce(x, out=x[0]),
        np.where,
        lambda x: np.sum(x, initial=1),
    ):
        with pytest.raises(TypeError):
            call(array)
