"""DoubleWord's error bounds against exact arithmetic, and `polyval`'s."""

import math
import operator
from fractions import Fraction

import gmpy2
import numpy as np
import oracle
import pytest
from support import normal

import gpufma
from gpufma import DoubleWord, kernel
from gpufma.core.types import FLOAT32, FLOAT64, format_of
from gpufma.testing import assert_same_bits

words = pytest.mark.parametrize("word", [FLOAT32, FLOAT64], ids=str)


def exact(x):
    parts = (x.hi, x.lo) if isinstance(x, DoubleWord) else (x,)
    return sum(np.array(oracle.fractions(part), object) for part in parts)


def pairs(word, count=1500):
    """Two normalised operands: hard significands, and every third pair of high words cancels."""
    high = oracle.cases.ordinary(word, count, 5)[:2].view(word.dtype)
    low = (
        oracle.cases.ordinary(word, count, 6)[:2].view(word.dtype)
        * high
        * 2.0 ** -(word.precision + 1)
    )
    high[1, ::3] = -high[0, ::3]
    return [DoubleWord(*gpufma.two_sum(*both, device="host")) for both in zip(high, low)]


def worst_error(actual, expected, word):
    """Relative, in units of u**2."""
    assert_same_bits(gpufma.add(actual.hi, actual.lo, device="host"), actual.hi)
    errors = [
        abs(a - e) / abs(e) if e else abs(a) * 10**99 for a, e in zip(exact(actual), expected)
    ]
    return max(errors) * 4**word.precision


@words
@pytest.mark.parametrize(
    ("op", "bound", "cubic", "mixed_bound"),
    [
        (operator.add, 3, 13, 2),
        (operator.sub, 3, 13, 2),
        (operator.mul, 5, 0, 2),
        (operator.truediv, 15, 56, 3),
    ],
)
def test_error_bounds(device, word, op, bound, cubic, mixed_bound):
    x, y = pairs(word)
    bound += Fraction(cubic, 2**word.precision)
    for left, right, limit in [(x, y, bound), (x, y.hi, mixed_bound), (x.hi, y, bound)]:
        actual = kernel(op)(left, right, device=device)
        assert 0 < worst_error(actual, op(exact(left), exact(right)), word) <= limit
        assert_same_bits(actual, op(left, right))


@words
def test_bounds_hold_at_the_ends_of_the_range(word):
    x, y = pairs(word)
    y = gpufma.where(abs(y) > 2.0**-9, gpufma.where(abs(y) < 2.0**9, y, 3.0), 3.0)
    least, most = 1 - word.bias + 3 * word.precision + 32, word.bias - 32
    for exponent in (least, most):
        scaled = DoubleWord(x.hi * 2.0**exponent, x.lo * 2.0**exponent)
        for op, bound in [(operator.mul, 5), (operator.truediv, 15.01)]:
            assert worst_error(op(scaled, y), op(exact(scaled), exact(y)), word) <= bound


@words
def test_square_root(device, word):
    x = abs(pairs(word)[0])
    with gmpy2.context(precision=400):
        roots = [Fraction(*map(int, gmpy2.sqrt(gmpy2.mpq(v)).as_integer_ratio())) for v in exact(x)]
    assert 0 < worst_error(gpufma.sqrt(x, device=device), roots, word) <= Fraction(25, 8)


@words
def test_specials_follow_the_plain_operation(device, word):
    largest = np.finfo(word.dtype).max
    values = np.array([0, -0.0, 1, -4, np.inf, -np.inf, np.nan, largest, -largest], word.dtype)
    a, b = values[:, None], values
    for op in (gpufma.add, gpufma.subtract, gpufma.multiply, gpufma.divide):
        actual, plain = op(DoubleWord(a), DoubleWord(b), device=device), op(a, b)
        assert_same_bits(actual.hi, plain)
        assert (actual.lo[~np.isfinite(plain)] == 0).all()
    assert_same_bits(gpufma.sqrt(DoubleWord(b[:7]), device=device).hi, gpufma.sqrt(b[:7]))
    # Only the low words push this sum over the edge.
    edge = DoubleWord(largest, word.dtype.type(2.0 ** (word.bias - word.precision) * 0.75))
    assert gpufma.add(edge, DoubleWord(edge.lo), device=device).hi == np.inf


@words
def test_comparisons(word):
    x, y = pairs(word)
    y = gpufma.where(np.arange(len(x)) % 4 == 0, x, -y)
    for op in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
        assert op(x, y).tolist() == op(exact(x), exact(y)).tolist()
        assert op(x.hi, x).tolist() == op(exact(x.hi), exact(x)).tolist()


@words
def test_rounding_to_a_float_rounds_once(device, word):
    x = pairs(word)[0]
    ties = np.array([1 + 2.0**-8, 1 + 2.0**-11, 1 + 3 * 2.0**-11, 1 + 2.0**-24], word.dtype).repeat(
        2
    )
    x[:8] = DoubleWord(ties, np.array([1e-30, -1e-30] * 4, word.dtype))
    for fmt in oracle.ALL_FORMATS:
        for rounding in ("nearest_even", "toward_zero"):
            actual = gpufma.astype(x, fmt.dtype, rounding=rounding, device=device)
            assert_same_bits(actual, oracle.rounded(exact(x), fmt, rounding))


def test_float64_and_scalars_fill_both_words(device):
    values = normal("f8", 100)
    x = gpufma.asarray(values, DoubleWord["float32"], device)
    assert x.dtype == DoubleWord[np.float32] and x.hi.device is device
    assert worst_error(DoubleWord(np.asarray(x.hi), np.asarray(x.lo)), exact(values), FLOAT32) <= 1
    one = gpufma.full(1, 1, x.dtype, device)
    for tenth in (one * 0.1, kernel(lambda v: v * 0.1)(one), gpufma.full(1, 0.1, x.dtype, device)):
        assert abs(exact(tenth)[0] - Fraction(0.1)) < 2.0**-51
    assert exact(DoubleWord(2**80 + 1))[0] == 2**80 + 1
    assert exact(gpufma.astype(x, DoubleWord["f8"])).tolist() == exact(x).tolist()
    assert abs(float(gpufma.astype(DoubleWord(1.0) / 3, x.dtype)) - 1 / 3) < 2.0**-49


def test_out_where_and_loop_state(device):
    x = gpufma.asarray(np.array([0.5, -0.25], "f4"), DoubleWord, device)
    series = kernel(
        lambda x, n: gpufma.loop(n, lambda i, s: gpufma.where(abs(s) < 9, s * x + 1, 0.0), 0.0)
    )
    out = gpufma.empty(2, x.dtype, device)
    assert series(x, 300, out=out) is out
    assert abs(exact(out) - [2, Fraction(4, 5)]).max() < 2.0**-44
    out[0] += 1
    alias = out
    out *= 2
    assert float(alias[0]) == 6
    with pytest.raises(TypeError, match="DoubleWord"):
        series(x, 3, out=out.hi)


@words
def test_sums_and_dot_products(device, word):
    x, y = pairs(word, 600)
    total, product = sum(exact(x)), sum(exact(x) * exact(y)) + Fraction(1, 2)
    for actual, expected in [
        (gpufma.sum(x, keepdims=True, device=device), total),
        (gpufma.vecdot(x, y, add=0.5, keepdims=True, device=device), product),
        (gpufma.sum(x.hi, dtype=DoubleWord, keepdims=True, device=device), sum(exact(x.hi))),
    ]:
        assert actual.dtype == x.dtype and worst_error(actual, [expected], word) <= 1
    assert_same_bits(
        gpufma.sum(x, dtype="f8", rounding="up", device=device),
        oracle.rounded([total], FLOAT64, "up")[0],
    )


def test_errors():
    x = DoubleWord(np.ones(2))
    for call, error in [
        (lambda: DoubleWord(np.ones(2, "f2")), TypeError),
        (lambda: gpufma.add(x, x, rounding="up"), ValueError),
        (lambda: gpufma.floor(x), TypeError),
        (lambda: np.asarray(x), TypeError),
        (lambda: gpufma.polyval([[1.0]], 2.0), ValueError),
    ]:
        with pytest.raises(error):
            call()


@pytest.mark.parametrize(("dtype", "degree"), [("f2", 2), ("bfloat16", 2), ("f4", 5), ("f8", 11)])
def test_polyval_near_a_multiple_root(device, dtype, degree):
    fmt = format_of(dtype)
    coefficients, x = (
        np.poly([1.0] * degree).astype(dtype),
        np.linspace(0.5, 1.5, 200).astype(dtype),
    )
    actual = gpufma.polyval(coefficients, x, device=device)
    u, points = Fraction(1, 2**fmt.precision), exact(x)
    gamma = 2 * degree * u / (1 - 2 * degree * u)
    truth = (points - 1) ** degree
    assert (abs(exact(actual) - truth) <= u * abs(truth) + gamma**2 * (points + 1) ** degree).all()
    if fmt.width > 16:
        assert (
            abs(exact(actual) - truth).max() * 100
            < abs(exact(np.polyval(coefficients, x)) - truth).max()
        )
    inside = kernel(lambda v: gpufma.polyval(coefficients, v))
    assert_same_bits(inside(x, device=device), actual)


def test_polyval_takes_any_coefficients_with_one_shader(gpufma_device, compiled):
    x = np.array([0.5, -1, 0, np.inf, 1e30], "f4")
    gpufma.polyval(np.ones(2, "f4"), x, device=gpufma_device)
    compiled.clear()
    for degree in (-1, 0, 7, 60):
        ones = np.ones(degree + 1, "f4")
        assert_same_bits(
            gpufma.polyval(ones, x, device=gpufma_device), gpufma.polyval(ones, x, device="host")
        )
    assert not compiled
    assert gpufma.polyval(np.ones(30_001, "f4"), x, device=gpufma_device).tolist() == [
        2,
        1,
        1,
        np.inf,
        np.inf,
    ]


@words
def test_polyval_of_double_words(device, word):
    """Of the exponential's series, whose coefficients no float holds."""
    dtype, u = DoubleWord[word.dtype], Fraction(1, 2**word.precision)
    series = gpufma.astype([Fraction(1, math.factorial(k)) for k in range(9, -1, -1)], dtype)
    x = gpufma.astype(np.linspace(-1, 1, 20) / 3, dtype)
    for coefficients, points in [(series, x), (list(series), x.hi), (series.hi, x)]:
        actual = gpufma.polyval(coefficients, points, device=device)
        terms = exact(series if isinstance(coefficients, list) else coefficients)
        truth, size = (np.polyval(terms, v) for v in (exact(points), abs(exact(points))))
        assert actual.dtype == dtype
        assert (abs(exact(actual) - truth) <= 9 * 8.02 * u**2 * size).all()
    inside = kernel(lambda v: gpufma.polyval(list(series), v))
    assert_same_bits(inside(x, device=device), gpufma.polyval(series, x, device=device))


@words
@pytest.mark.parametrize("length", [2, 3000])
def test_a_product_with_an_infinity_is_that_infinity(device, word, length):
    x = gpufma.astype(np.full((30, length), 1 / 3), DoubleWord[word.dtype])
    x[1], x[2] = 1, 0
    y = np.ones((length, 30), word.dtype)
    y[-1] = -np.inf
    expected = np.full((30, 30), -np.inf, word.dtype)
    expected[2] = np.nan
    for factor in (y, DoubleWord(y)):
        product = gpufma.matmul(x, factor, device=device)
        assert_same_bits((product.hi, product.lo), (expected, np.zeros_like(expected)))
        assert_same_bits(
            gpufma.dot(x, factor[:, 0], dtype="f2", device=device), expected[:, 0].astype("f2")
        )
    assert gpufma.dot(y[-1, :1], 0.1, dtype=DoubleWord, device=device).hi == -np.inf
