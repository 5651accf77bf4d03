"""`mean`, `var`, `std` and `norm`, against fractions and MPFR."""

from fractions import Fraction

import gmpy2
import numpy as np
import oracle
import pytest
from support import float_mode, normal

import gpufma
from gpufma import DoubleWord
from gpufma.algorithms.statistics.moments import Moments
from gpufma.core.types import FLOAT64
from gpufma.testing import assert_same_bits

FUNCTIONS = {"mean": gpufma.mean, "var": gpufma.var, "std": gpufma.std, "norm": gpufma.linalg.norm}


def exact(name, terms, ddof=0):
    """For std and norm, the square."""
    mean = sum(terms) / len(terms)
    if name in ("mean", "norm"):
        return mean if name == "mean" else sum(t * t for t in terms)
    return sum((t - mean) ** 2 for t in terms) / (len(terms) - ddof)


def expected(name, rows, fmt, rounding="nearest_even", ddof=0):
    """MPFR's root of 9,000 bits is exact wherever a shorter one could be."""
    values = [exact(name, row, ddof) for row in rows]
    if name in ("std", "norm"):
        long = gmpy2.context(precision=9000)
        roots = (long.sqrt(gmpy2.mpfr(v.numerator * v.denominator, 9000)) for v in values)
        values = [
            Fraction(*map(int, r.as_integer_ratio())) / v.denominator for r, v in zip(roots, values)
        ]
    return oracle.rounded(values, fmt, rounding)


def hard_rows(fmt, length):
    """Ordinary, nearly constant, constant, whole, huge and tiny ones. No sum is zero."""
    x = normal("f8", 8, 12, length) + 0.25
    x[1] = 1 + np.rint(x[1] * 2) * 2.0 ** (2 - fmt.precision)
    x[2], x[3] = x[2, :, :1], np.rint(abs(x[3])) + 1
    x[4] = np.ldexp(np.tanh(x[4]), fmt.bias)
    x[5] = np.ldexp(abs(x[5]) + 1, fmt.least_exponent + 3)
    return x.reshape(-1, length).astype(fmt.dtype)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_is_the_exact_value_rounded_once(device, fmt, name):
    modes = (
        oracle.MODES if device.kind == "host" else ["down" if fmt.width == 16 else "nearest_even"]
    )
    for length in (2, 6, 300) if device.kind == "host" else (6,):
        x = hard_rows(fmt, length)[:: 1 + length // 100]
        rows = list(map(oracle.fractions, x))
        for rounding in modes:
            wanted = expected(name, rows, fmt, rounding)
            assert_same_bits(FUNCTIONS[name](x, axis=1, rounding=rounding, device=device), wanted)
            assert_same_bits(FUNCTIONS[name](x[0], rounding=rounding, device=device), wanted[0])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_long_rows_that_an_estimate_cannot_settle(name):
    x = hard_rows(FLOAT64, 1100)[::12]
    x[6, 1::2], x[7] = -x[6, ::2], np.ldexp(x[7], np.arange(1100) % 200)
    x[6, :2], x[7, 1::2] = 1e-40, -x[7, ::2] * (1 - 2.0**-52)
    for row in x:
        for rounding in ("nearest_even", "up"):
            wanted = expected(name, [oracle.fractions(row)], FLOAT64, rounding)
            assert_same_bits(FUNCTIONS[name](row, rounding=rounding), wanted[0])


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("length", [4, 6, 400])
def test_ordinary_rows_are_rarely_in_doubt(monkeypatch, fmt, name, length):
    finished, counts = Moments.finished, []
    monkeypatch.setattr(Moments, "finished", lambda m: counts.append(m.counts.size) or finished(m))
    x = normal(fmt.dtype, 300, length)
    x[0], x[1, 0] = 0, np.nan
    FUNCTIONS[name](x, axis=1)
    assert sum(counts) <= 9


def test_nothing_overflows_or_rounds_on_the_way(device):
    tenths = gpufma.full(3, 0.1, device=device)
    assert (float(tenths.mean()), float(tenths.std())) == (0.1, 0)
    assert gpufma.mean(np.full(3, 3e38, "f4"), device=device) == np.float32(3e38)
    assert gpufma.linalg.norm([3e200, 4e200], device=device) == np.hypot(3e200, 4e200)
    assert gpufma.std([-1e-320, 1e-320], device=device) == 1e-320
    assert gpufma.mean(np.int64([2**63 - 1, 2**63 - 1, -(2**63), -(2**63)]), device=device) == -0.5
    assert gpufma.mean(np.eye(4, dtype=bool), device=device) == 0.25


@pytest.mark.parametrize("copies", [1, 4])
def test_special_values_and_too_few_elements(copies):
    x = np.tile(
        [[np.inf, 1], [np.inf, -np.inf], [np.nan, np.inf], [-0.0, -0.0], [2, -2]], (copies, 1)
    )
    nan, inf = np.nan, np.inf
    for call, results in [
        (lambda x, **k: gpufma.mean(x, **k), [inf, nan, nan, -0.0, 0]),
        (lambda x, **k: gpufma.mean(x, rounding="down", **k), [inf, nan, nan, -0.0, -0.0]),
        (lambda x, **k: gpufma.mean(x, where=False, **k), [nan] * 5),
        (lambda x, **k: gpufma.std(x, **k), [nan, nan, nan, 0, 2]),
        (lambda x, **k: gpufma.var(x, ddof=3, **k), [nan, nan, nan, nan, inf]),
        (lambda x, **k: gpufma.linalg.norm(x, **k), [inf, inf, nan, 0, 8**0.5]),
        (lambda x, **k: gpufma.var(x[:, :0], **k), [nan] * 5),
        (lambda x, **k: gpufma.linalg.norm(x[:, :0], **k), [0.0] * 5),
    ]:
        assert_same_bits(call(x, axis=1), np.tile(results, copies))


@pytest.mark.parametrize("name", ["mean", "std"])
def test_axes_masks_and_formats(device, name):
    x, mask = normal("f4", 5, 12, 4), np.arange(20).reshape(5, 1, 4) % 3 > 0
    x[:, 3] = 7
    rows = [oracle.fractions(x[:, k][mask[:, 0]]) for k in range(12)]
    options = {"ddof": 1} if name == "std" else {}
    array = gpufma.asarray(x, device=device)
    actual = FUNCTIONS[name](array, (0, -1), keepdims=True, where=mask, dtype="f8", **options)
    assert actual.device is device
    assert_same_bits(actual, expected(name, rows, FLOAT64, **options).reshape(1, 12, 1))


def test_the_threads_mode_changes_nothing(device):
    x = hard_rows(FLOAT64, 6)
    keys = np.arange(x.size) % 7

    def results():
        statistics = (function(x, axis=1, device=device) for function in FUNCTIONS.values())
        return (
            *statistics,
            gpufma.cumsum(x, 1, device=device),
            gpufma.bincount(keys, x.ravel(), device=device),
        )

    usual = results()
    with float_mode(flush=True, upward=True):
        flushed = results()
    assert_same_bits(flushed, usual)


def test_double_words_in_and_out():
    x = DoubleWord(normal("f8", 50)) / 3
    terms = [a + b for a, b in zip(oracle.fractions(x.hi), oracle.fractions(x.lo))]
    result, value = gpufma.var(x, ddof=0.5), exact("var", terms, Fraction(1, 2))
    assert (result.hi, result.lo) == (float(value), float(value - Fraction(float(value))))
    assert (
        format(gpufma.linalg.norm([1, 1], dtype=DoubleWord), ".30f")
        == "1.414213562373095048801688724210"
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gpufma.linalg.norm(np.eye(2), 2), ValueError, "ord=2 of a matrix"),
        (lambda: gpufma.mean([1, 2], where=[1, 0]), TypeError, "must be a mask"),
        (lambda: gpufma.mean([1, 2], where=[True] * 3), ValueError, "does not broadcast"),
        (lambda: gpufma.mean([1, 2], dtype=int), TypeError, "needs floats"),
        (lambda: gpufma.var([1, 2], ddof=np.nan), ValueError, "finite"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
