"""The operations that never round, fma_relu, and the error-free transforms."""

import operator
from fractions import Fraction

import numpy as np
import oracle
from support import normal

import gpufma
from gpufma.testing import assert_same_bits


def test_sign_operations_and_where_only_move_bits(device, fmt):
    a, b, _ = oracle.hard(fmt)
    x, y, mask = a.view(fmt.bits), b.view(fmt.bits), normal("f4", len(a)) > 0
    for actual, expected in [
        (gpufma.abs(a, device=device), x & fmt.magnitude),
        (gpufma.negative(a, device=device), x ^ fmt.sign),
        (gpufma.copysign(a, b, device=device), x & fmt.magnitude | y & fmt.sign),
        (gpufma.where(mask, a, b, device=device), np.where(mask, x, y)),
    ]:
        assert_same_bits(actual, expected.view(fmt.dtype))


def test_floor_and_rint(device, fmt):
    halves = np.arange(-40, 40) / 4 + 2.0 ** np.arange(fmt.precision + 2)[:, None] - 1
    x = np.hstack(
        [oracle.hard(fmt)[0], halves.astype(fmt.dtype).ravel(), -halves.astype(fmt.dtype).ravel()]
    )
    for name in ("floor", "rint"):
        with np.errstate(invalid="ignore"):
            expected = oracle.from_mpfr(getattr(np, name)(oracle.doubles(x)), fmt)
        assert_same_bits(getattr(gpufma, name)(x, device=device), expected)


def test_fmin_and_fmax_ignore_nan_and_order_zeros(device, fmt):
    a, b, _ = oracle.hard(fmt)
    mpfr = oracle.context(fmt)
    for ours, theirs in [(gpufma.fmin, mpfr.minnum), (gpufma.fmax, mpfr.maxnum)]:
        expected = oracle.from_mpfr(map(theirs, oracle.to_mpfr(a), oracle.to_mpfr(b)), fmt)
        assert_same_bits(ours(a, b, device=device), expected)


def test_comparisons_and_masks(device, fmt):
    a, b, _ = oracle.hard(fmt)
    tests = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
    tests += [lambda x, y: (x < y) & ~np.isnan(x) | np.isfinite(y) ^ (x == 0)]
    tests += [lambda x, y: (x < 0) == (y < 0)]
    x, y = (gpufma.asarray(v, device=device) for v in (a, b))
    for test in tests:
        assert_same_bits(test(x, y), test(oracle.doubles(a), oracle.doubles(b)))


def test_fma_relu(variants, fmt):
    fused = oracle.expected("fma", fmt, "nearest_even")
    expected = np.where(np.signbit(oracle.doubles(fused)), np.zeros(1, fmt.dtype), fused)
    assert np.isnan(oracle.doubles(expected)).any()
    for place in variants(fmt):
        assert_same_bits(gpufma.fma_relu(*oracle.hard(fmt), device=place), expected)


def assert_exact(pair, exact):
    total = [hi + lo for hi, lo in zip(*map(oracle.fractions, pair))]
    assert len(total) > 0 and total == exact


def finite(*arrays):
    return np.isfinite(oracle.doubles(np.stack(arrays))).all(axis=0)


def test_two_sum_is_exact_whenever_the_sum_is_finite(variants, fmt):
    largest = np.array([fmt.infinity - 1], fmt.bits).view(fmt.dtype)
    # 1.5 ulp below the largest value: the textbook form overflows on its way.
    nudge = np.array([-1.5 * 2.0 ** (fmt.bias - fmt.fraction_bits)]).astype(fmt.dtype)
    a, b = np.hstack([oracle.hard(fmt, 3000)[:2], [largest, nudge], [nudge, largest]])
    a, b = (x[finite(a, b, oracle.compute("add", a, b))] for x in (a, b))
    assert a[-1] == nudge
    exact = list(map(operator.add, oracle.fractions(a), oracle.fractions(b)))
    swap = np.abs(a) < np.abs(b)
    for place in variants(fmt):
        pair = gpufma.two_sum(a, b, device=place)
        assert_same_bits(pair[0], oracle.compute("add", a, b))
        assert_exact(pair, exact)
        assert_exact(
            gpufma.fast_two_sum(np.where(swap, b, a), np.where(swap, a, b), device=place), exact
        )


def test_fast_two_sum_needs_only_the_exponents_in_order(device, fmt):
    one, nearly_two = np.array([[fmt.one], [fmt.one + fmt.min_normal - 1]], fmt.bits).view(
        fmt.dtype
    )
    assert_exact(
        gpufma.fast_two_sum(one, nearly_two, device=device), [1 + oracle.fractions(nearly_two)[0]]
    )
    tiny = np.array([2.0 ** -(fmt.precision + 1)]).astype(fmt.dtype)
    assert gpufma.fast_two_sum(tiny, one, device=device)[1] == 0  # out of order, the error is lost


def test_two_prod_is_exact_down_to_its_bound(variants, fmt):
    bound = 1 - fmt.bias + fmt.precision
    a, b = oracle.hard(fmt, 3000)[:2]
    a, b = (x[finite(a, b, oracle.compute("multiply", a, b))] for x in (a, b))
    exact = np.array(list(map(operator.mul, oracle.fractions(a), oracle.fractions(b))))
    valid = (abs(exact) >= Fraction(2) ** bound) | (exact == 0)
    just_over_one = np.array([fmt.one + 1], fmt.bits).view(fmt.dtype)
    for place in variants(fmt):
        assert_exact(gpufma.two_prod(a[valid], b[valid], device=place), list(exact[valid]))
        # The error of (1 + ulp)**2 * 2**k is the smallest subnormal, and then half of it.
        for k, error_bits in [(bound - 1, 1), (bound - 2, 0)]:
            scaled = just_over_one * np.array(2.0**k).astype(fmt.dtype)
            assert (
                gpufma.two_prod(just_over_one, scaled, device=place)[1].view(fmt.bits) == error_bits
            )


def test_a_scalar_operand_is_rounded_once(device):
    x = normal("f4", 50)
    for transform in (gpufma.two_sum, gpufma.two_prod, gpufma.fast_two_sum):
        assert_same_bits(
            transform(x, 0.1, device=device), transform(x, np.float32(0.1), device=device)
        )
