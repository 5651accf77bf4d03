"""Integer types: their casts, and how they meet floats, scalars and each other."""

from fractions import Fraction

import numpy as np
import oracle
import pytest

import gpufma
from gpufma import DoubleWord, kernel
from gpufma.core import cases
from gpufma.core.types import FORMATS, INTEGERS
from gpufma.testing import assert_same_bits

each_integer = pytest.mark.parametrize("element", INTEGERS.values(), ids=str)


def hard(element, count=1500):
    return element.hard_cases(count)[0].view(element.dtype)


@each_integer
def test_an_integer_rounds_once_in_every_mode(device, element):
    x = hard(element)
    for fmt in FORMATS.values():
        each = kernel(
            lambda x, to=fmt.name: [gpufma.astype(x, to, rounding=m) for m in oracle.MODES]
        )
        for actual, mode in zip(each(x, device=device), oracle.MODES):
            assert_same_bits(actual, oracle.rounded(map(Fraction, x.tolist()), fmt, mode))


def test_a_float_truncates_and_saturates(device, fmt):
    ends = [
        sign * (2.0**k + step) for k in (31, 32, 63, 64) for step in (-1, 0, 1) for sign in (1, -1)
    ]
    ends = gpufma.astype(ends, fmt.name, device="host").view(fmt.bits)
    near = [ends - 1, ends, ends + 1, cases.near_integers(fmt, 2000)[0]]
    x = np.hstack(near).view(fmt.dtype)
    values = [0 if v != v else v for v in oracle.doubles(x).tolist()]
    results = kernel(lambda x: [x.astype(name) for name in INTEGERS])(x, device=device)
    for actual, t in zip(results, INTEGERS.values()):
        assert_same_bits(
            actual, np.array([int(min(max(v, t.least), t.greatest)) for v in values], t.dtype)
        )


@each_integer
def test_casts_between_integers_wrap(device, element):
    x = hard(element)
    results = kernel(lambda x: [x.astype(name) for name in (*INTEGERS, bool)])(x, device=device)
    assert_same_bits(tuple(results), tuple(x.astype(name) for name in (*INTEGERS, bool)))


@each_integer
def test_division_at_its_edges(device, element):
    edges = np.array([0, 1, 2, 3, -1, -2, 1 << 16, element.least, element.greatest], object)
    edges = (edges % (1 << element.width)).astype(element.bits)
    a, b = np.hstack(
        [np.broadcast_arrays(edges[:, None], edges)[k].ravel() for k in (0, 1)]
    ).reshape(2, -1)
    more = element.hard_cases(40_000, 5)
    # These leave the least and the greatest remainder.
    exact = more[0] // np.maximum(more[1], 1) * more[1]
    a, b = (
        np.hstack(x).view(element.dtype)
        for x in ([a, more[0], exact, exact - 1], [b, *[more[1]] * 3])
    )
    with np.errstate(all="ignore"):
        assert_same_bits(kernel(lambda a, b: (a // b, a % b))(a, b, device=device), (a // b, a % b))


@pytest.mark.parametrize("narrow", ["i1", "u1", "i2", ">u2"])
def test_narrow_integers_are_cast(narrow):
    x = np.array([0, 1, 100, -128]).astype(narrow)
    for target in ("i4", "u8", "f4", bool):
        assert_same_bits(gpufma.astype(x, target), x.astype(target))


@each_integer
def test_an_integer_fills_both_words(element):
    x = hard(element, 200)
    pair = gpufma.astype(x, DoubleWord)
    assert [int(hi) + int(lo) for hi, lo in zip(pair.hi, pair.lo)] == x.tolist()


def test_operators_of_arrays_follow_numpy(device):
    def formula(a, b):
        a += 1
        a <<= 2
        a %= 1000
        return a * b - 7 // (b | 1), ~a ^ (1 << (b & 7)), np.logical_and(a, b & 4), a + np.int64(1)

    a, b = np.arange(-9, 9, dtype="i4"), np.arange(18, dtype="u4")
    arrays = (gpufma.asarray(x, device=device) for x in (a, b))
    assert_same_bits(formula(*arrays), formula(a, b))


def test_views_keep_the_bits(device):
    x = np.float32([[1.5, -0.0, np.inf, 1e-45]] * 3)
    array = gpufma.asarray(x, device=device)
    for dtype in ("u4", "i8", "f2"):
        assert_same_bits(array[1:, 2:].view(dtype), x[1:, 2:].view(dtype))
    array.view("u4")[0] ^= 1 << 31
    assert_same_bits(array[0], -x[0])
    mirrored = kernel(lambda x: ((x * 2).view("i4") + 1).view("f4"))
    assert_same_bits(mirrored(x, device=device), ((x * 2).view("i4") + 1).view("f4"))


def test_a_wider_view_leaves_its_neighbours_alone(device):
    array = gpufma.zeros(64, "u4", device)
    array[:16].view("u8")[...] = gpufma.arange(40, dtype="u8", device=device)[1:9] + 0
    view = array[:16].view("u8")
    gpufma.add(gpufma.ones((8, 17), "u8", device)[:, 0], view, out=view)
    assert array.tolist() == [n for k in range(2, 10) for n in (k, 0)] + [0] * 48


def test_a_loops_index_is_an_integer_too(device):
    def mix(seed, n):
        def step(i, state):
            hashed, total = state
            return hashed * np.uint32(2654435761) + (i * i + n // 2), total + (i % 3) * 0.5

        return gpufma.loop(n, step, (seed, 0.0))

    seeds = np.arange(5, dtype="u4")
    hashed, total = mix(seeds, 41)
    assert_same_bits(kernel(mix)(seeds, 41, device=device), (hashed, np.full(5, total)))


def test_derivatives_of_the_small_operations():
    x, grad = np.float64([-3.0, 0.25, 5.0]), gpufma.grad
    assert grad(kernel(lambda x: gpufma.ldexp(x * x, 3)))(x).tolist() == (16 * x).tolist()
    assert grad(grad(kernel(lambda x: gpufma.ldexp(x * x, -1))))(x).tolist() == [1, 1, 1]
    assert grad(gpufma.frexp)(x)[0].tolist() == [0.25, 2, 0.125]
    assert grad(gpufma.nextafter)(x, 0.0).tolist() == [1, 1, 1]
    assert grad(gpufma.clip)(x, -1.0, 1.0).tolist() == [0, 1, 0]
    assert grad(gpufma.square)(x).tolist() == (2 * x).tolist()
    assert grad(kernel(lambda x: x * x.astype("i4").astype("f8")))(x).tolist() == [-3, 0, 5]


def test_lists_stay_integers_where_those_are_asked_for():
    large = [2**62 + 1, 2]
    assert gpufma.sum(large, dtype=int) == gpufma.cumsum(large, dtype="u8")[-1] == 2**62 + 3
    assert gpufma.ldexp(1, [1, -2]).tolist() == [2, 0.25]


def test_clip_may_lack_a_bound():
    x = np.float32([-2, np.nan, 2])
    for bounds in ({}, {"min": 0}, {"max": 1}, {"min": 1, "max": 0}):
        assert_same_bits(gpufma.clip(x, **bounds), np.clip(x, bounds.get("min"), bounds.get("max")))


I4, F4 = np.int32([1, 2]), np.float32([1, 2])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gpufma.add(I4, F4), TypeError, r"astype\(x, np.float64\)"),
        (lambda: gpufma.add(I4, 0.5), TypeError, "never mix"),
        (lambda: gpufma.add(I4, [1, 2]), TypeError, "astype"),
        (lambda: gpufma.divide(I4, I4), TypeError, "astype"),
        (lambda: gpufma.where(F4 > 1, I4, 0.5), TypeError, "never mix"),
        (lambda: kernel(lambda x: x // 2)(F4), TypeError, "needs integers"),
        (lambda: gpufma.two_sum(I4, I4), TypeError, "needs floats"),
        (lambda: gpufma.maximum(DoubleWord(F4), 0), TypeError, "of a DoubleWord"),
        (lambda: gpufma.ldexp(F4, F4), TypeError, "needs integers"),
        (lambda: gpufma.add(I4, I4.astype("u8")), TypeError, "both uint64 and a signed"),
        (lambda: gpufma.add(I4, I4 > 1), TypeError, "masks only"),
        (lambda: gpufma.add(I4, 1 << 31), OverflowError, "2147483648 does not fit int32"),
        (lambda: gpufma.asarray([-1], "u4", "host"), OverflowError, "-1 does not fit uint32"),
        (lambda: gpufma.astype(F4, "i4", rounding="up"), ValueError, "truncates"),
        (lambda: gpufma.abs(I4.astype("i2")), TypeError, r"astype\(x, np.int32\)"),
        (lambda: gpufma.zeros(2, "i4", "host").__setitem__(0, 2.5), TypeError, "truncate"),
        (lambda: kernel(lambda x: x.view("i8"))(F4), TypeError, "keeps its width"),
    ],
)
def test_errors_say_what_to_write(call, error, message):
    with pytest.raises(error, match=message):
        call()
