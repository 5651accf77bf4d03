"""Sums and dot products against exact rational arithmetic; max, min, any and all against NumPy."""

import math
import operator
import tracemalloc
from fractions import Fraction

import numpy as np
import oracle
import pytest
from support import float_mode, normal

import gpufma
from gpufma.core.types import format_of
from gpufma.testing import assert_same_bits


def rounded_sums(terms, fmt, rounding="nearest_even"):
    """Of each row of fractions, none of which is all zeros."""
    sums = [sum(row) for row in terms]
    result = oracle.rounded(sums, fmt, rounding)
    result[[total == 0 for total in sums]] = -0.0 if rounding == "down" else 0.0
    return result


def as_fractions(array):
    return np.array(oracle.fractions(array), object).reshape(array.shape)


def ill_conditioned(fmt, rows, length, seed):
    """Terms that cancel in pairs but for a few; from row to row, they span more of the range."""
    random = np.random.default_rng(seed)
    spreads = np.linspace(2, fmt.bias - fmt.least_exponent - 1, rows)[:, None]
    tops = random.uniform(fmt.least_exponent + spreads, fmt.bias - 1)
    x = np.ldexp(
        random.uniform(1, 2, (rows, length)),
        (tops - spreads * random.random((rows, length))).astype(int),
    )
    x = (x * random.choice([-1, 1], x.shape)).astype(fmt.dtype)
    order = np.argsort(-np.abs(oracle.doubles(x)), axis=1)
    x = np.take_along_axis(x, order, axis=1)
    paired = (length - 1) // 2 * 2 - 2 * (length > 6)
    x[:, 1:paired:2] = -x[:, :paired:2]
    y = np.repeat(random.permuted(np.abs(x[:, ::-2]), axis=1), 2, axis=1)[:, :length]
    shuffle = random.permutation(length)
    return x[:, shuffle], y[:, shuffle]


@pytest.mark.parametrize(
    ("rows", "length", "rounding"), [(200, 3, "down"), (60, 40, "nearest_even"), (6, 1500, "up")]
)
def test_any_condition_number(device, fmt, rows, length, rounding):
    x, y = ill_conditioned(fmt, rows, length, seed=length)
    sums = rounded_sums(as_fractions(x), fmt, rounding)
    dots = rounded_sums(as_fractions(x) * as_fractions(y), fmt, rounding)
    for order in (slice(None), np.random.default_rng(0).permutation(length)):
        a, b = (np.ascontiguousarray(v[:, order]) for v in (x, y))
        assert_same_bits(gpufma.sum(a, axis=1, rounding=rounding, device=device), sums)
        assert_same_bits(gpufma.vecdot(a, b, rounding=rounding, device=device), dots)


@pytest.mark.parametrize("rounding", ["nearest_even", "toward_zero", "down"])
def test_one_product_and_an_addend_is_an_fma(device, fmt, rounding):
    a, b, c = oracle.hard(fmt)
    actual = gpufma.vecdot(a[:, None], b[:, None], add=c, rounding=rounding, device=device)
    assert_same_bits(actual, oracle.expected("fma", fmt, rounding))


@pytest.mark.parametrize("name", ["bfloat16", "float32"])
@pytest.mark.parametrize(("rows", "length"), [(300, 20), (40, 3000), (2, 300_000)])
def test_a_few_rows_that_float64_gets_wrong(device, name, rows, length):
    """Among ordinary rows, ties that a lost term breaks, and terms that swamp the others."""
    fmt, x = format_of(name), normal(name, rows, length)
    half = 2.0**-fmt.precision
    traps = [(1, half, 2.0**-90), (-1, -3 * half, 2.0**-90), (2.0**60, 3, -(2.0**60))]
    for row, terms in zip(x[1::12], traps * rows):
        row[:] = 0
        row[[0, length // 2, -1]] = terms
    exact = []  # in two words, which is enough for these rows
    for row in oracle.doubles(x).tolist():
        nearest = math.fsum(row)
        exact.append(Fraction(nearest) + Fraction(math.fsum([*row, -nearest])))
    ones = np.ones((length, 24 if rows > 2 else 1), name)
    for rounding in ("nearest_even", "up"):
        expected, options = oracle.rounded(exact, fmt, rounding), {"rounding": rounding}
        assert_same_bits(gpufma.sum(x, axis=1, device=device, **options), expected)
        assert_same_bits(gpufma.sum(x.T.copy(), axis=0, device=device, **options), expected)
        assert_same_bits(gpufma.matmul(x, ones, device=device, **options)[:, -1], expected)


@pytest.mark.parametrize("rounding", oracle.MODES)
@pytest.mark.parametrize("length", [3, 40, 1500])
def test_short_vectors_with_no_device_named(fmt, length, rounding):
    x, y = ill_conditioned(fmt, 8, length, seed=1)
    x[0], y[0] = normal(fmt.dtype, 2, length)
    sums = rounded_sums(as_fractions(x), fmt, rounding)
    dots = rounded_sums(as_fractions(x) * as_fractions(y), fmt, rounding)
    for a, b, total, dot in zip(x, y, sums, dots):
        assert_same_bits(gpufma.sum(a[::-1], rounding=rounding), total)
        for function in (gpufma.dot, gpufma.vecdot, gpufma.matmul):
            assert_same_bits(function(a, b, rounding=rounding), dot)
    for term in (-0.0, 0.0, np.inf, np.nan):
        same = np.full(length, term, fmt.dtype)
        assert_same_bits(gpufma.sum(same, rounding=rounding), same[0])
        assert_same_bits(gpufma.dot(same, abs(same), rounding=rounding), same[0])


def test_specials_zeros_and_ties_in_long_rows(device):
    tiny, big = 5e-324, 1.7e308
    rows = {
        (np.inf, 1): np.inf,
        (-np.inf, big, big): -np.inf,
        (np.inf, -np.inf): np.nan,
        (-np.nan,): np.nan,
        (big, big, -big): big,
        (big, big): np.inf,
        (): -0.0,
        (0.0,): 0.0,
        (1, -1): 0.0,
        (tiny, big, -big): tiny,
        (1, 2.0**-53): 1,
        (1, 2.0**-53, tiny): 1 + 2.0**-52,
        (-1, -(2.0**-53), -tiny): -1 - 2.0**-52,
    }
    for length in (5, 150_000):
        x = np.full((len(rows), length), -0.0)
        for row, terms in zip(x, rows):
            row[:: length // 2 - (length > 5)][: len(terms)] = terms
        assert_same_bits(gpufma.sum(x, axis=1, device=device), np.array(list(rows.values())))
        for row, expected in zip(x, rows.values()):
            assert_same_bits(gpufma.sum(row, device=device), np.float64(expected))


def test_empty_sums(device):
    empty = gpufma.zeros((2, 0), "f4", device)
    assert_same_bits(gpufma.sum(empty, axis=1, rounding="down"), np.zeros(2, "f4"))
    assert_same_bits(gpufma.sum(empty, axis=0), np.zeros(0, "f4"))
    assert_same_bits(gpufma.vecdot(empty, empty, add=-0.0), np.full(2, -0.0, "f4"))
    assert_same_bits((gpufma.any(empty), gpufma.all(empty)), (False, True))
    with pytest.raises(ValueError, match="no elements"):
        gpufma.max(empty)


@pytest.mark.parametrize("shape", [(1_000_003,), (300_000, 3), (3, 300_001), (700, 900)])
def test_float64_sums_are_fsum(device, shape):
    x = normal("f8", *shape) * 2.0 ** np.random.default_rng(1).integers(-20, 20, shape)
    for axis in range(len(shape)):
        expected = np.array(
            [math.fsum(row) for row in np.moveaxis(x, axis, -1).reshape(-1, shape[axis]).tolist()]
        )
        for operand in (x, gpufma.asarray(x, device=device)):
            assert_same_bits(gpufma.sum(operand, axis=axis, device=device).reshape(-1), expected)


def test_no_digit_overflows(device):
    """Terms of all ones, so many that an accumulator must carry on the way."""
    term, count = np.nextafter(np.float32(-2), 0), 3 << 23
    expected = oracle.rounded([Fraction(float(term)) ** 2 * count], format_of("f8"))[0]
    many = np.broadcast_to(term, count)
    assert_same_bits(gpufma.dot(many, many, dtype="f8", device=device), expected)


def test_whatever_the_threads_mode(device, fmt):
    x, y = ill_conditioned(fmt, 60, 40, seed=40)
    expected = rounded_sums(as_fractions(x) * as_fractions(y), fmt)
    with float_mode(upward=True):
        actual = gpufma.vecdot(x, y, device=device)
    assert_same_bits(actual, expected)


def small_integers(*shape, dtype="f4"):
    return np.random.default_rng(len(shape)).integers(1, 9, shape).astype(dtype)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (2, 1), ()])
def test_axes(device, axis):
    x = small_integers(5, 131, 3) - 1
    for name in ("sum", "max", "min", "any", "all"):
        for operand in (np.asfortranarray(x[::-1])[::-1], gpufma.asarray(x, device=device)):
            actual = getattr(gpufma, name)(
                operand, axis=axis, keepdims=name == "sum", device=device
            )
            assert_same_bits(actual, getattr(np, name)(x, axis=axis, keepdims=name == "sum"))


@pytest.mark.parametrize(
    ("name", "first", "second", "options"),
    [
        ("matmul", (5,), (5,), {}),
        ("matmul", (4, 5), (5,), {}),
        ("matmul", (5,), (2, 5, 3), {}),
        ("matmul", (2, 1, 4, 5), (3, 5, 6), {}),
        ("matmul", (4, 0), (0, 2), {}),
        ("matmul", (9, 700), (700, 7), {}),
        ("dot", (2, 4, 5), (3, 5, 6), {}),
        ("dot", (), (2, 3), {}),
        ("dot", (2, 5), (5,), {}),
        ("vecdot", (4, 1, 5), (3, 5), {}),
        ("vecdot", (5, 4), (5,), {"axis": 0}),
        ("vecdot", (2, 5, 4), (5, 1), {"axis": -2, "keepdims": True}),
    ],
)
def test_product_shapes(device, name, first, second, options):
    x, y = small_integers(*first), small_integers(*second)
    product = getattr(np, name)(x, y, **options)
    add = small_integers(*product.shape[1:])
    for operand in (x, gpufma.asarray(x, device=device)):
        assert_same_bits(
            getattr(gpufma, name)(operand, y, add=add, **options, device=device), product + add
        )


@pytest.mark.parametrize(("dtype", "length"), [("f2", 30), ("f4", 2100), ("f8", 30)])
def test_matrix_products_equal_their_dot_products(device, dtype, length):
    x, y, add = normal(dtype, 2, 26, length), normal(dtype, length, 260, seed=1), normal(dtype, 260)
    x[0, 0], x[0, 1], y[:, 0], y[:, 1], add[:2] = 0.0, -0.0, 1, -0.0, -0.0
    x[1, 0, :2] = np.inf, np.finfo(dtype).smallest_subnormal
    for rounding in ("nearest_even", "down"):
        expected = gpufma.vecdot(
            x[:, :, None],
            np.ascontiguousarray(np.broadcast_to(y.T, (26, 260, length))),
            add=add,
            rounding=rounding,
            device="host",
        )
        assert_same_bits(gpufma.matmul(x, y, add=add, rounding=rounding, device=device), expected)


def test_operators_and_methods(device):
    x = small_integers(4, 4)
    y = gpufma.asarray(x, device=device)
    assert_same_bits(
        (y @ y, x @ y, y.sum(0), y.max(), (y > 1).all()),
        (x @ x, x @ x, x.sum(0), x.max(), (x > 1).all()),
    )


def test_residual_in_mixed_formats(device):
    matrix, x = normal("f4", 30, 30), normal("f8", 30)
    b = (matrix @ x).astype("f2")
    terms = np.hstack([as_fractions(matrix) * as_fractions(-x), as_fractions(b)[:, None]])
    for dtype in (None, "f4", "bfloat16"):
        actual = gpufma.matmul(matrix, -x, add=b, dtype=dtype, device=device)
        assert_same_bits(actual, rounded_sums(terms, format_of(dtype or "f8")))


def test_extremes_order_zeros_and_propagate_nan(device, fmt):
    x = np.ascontiguousarray(oracle.hard(fmt).T)
    mpfr, columns = oracle.context(fmt), [oracle.to_mpfr(column) for column in x.T]
    for ours, theirs in [(gpufma.max, mpfr.maxnum), (gpufma.min, mpfr.minnum)]:
        expected = [
            np.nan if any(map(math.isnan, row)) else theirs(theirs(*row[:2]), row[2])
            for row in zip(*columns)
        ]
        assert_same_bits(ours(x, axis=1, device=device), oracle.from_mpfr(expected, fmt))
    for place in (0, 8191, 20_000):
        long = np.zeros(20_001, fmt.dtype)
        long[place] = 3
        assert gpufma.max(long, device=device) == 3


@pytest.mark.parametrize("shape", [(1,), (101,), (129,), (4099,), (7, 48), (3, 1040)])
def test_extremes_read_every_lane_and_no_padding(device, fmt, shape):
    """The winner takes each place in turn, and the zeros after a row would beat it."""
    for place in {*range(min(shape[-1], 17)), shape[-1] - 1}:
        x = np.full(shape, -2, fmt.dtype)
        x[..., place] = -1
        resident, winners = gpufma.asarray(x, device=device), x[..., place]
        assert_same_bits(gpufma.max(resident, axis=-1), winners)
        assert_same_bits(gpufma.min(-resident, axis=-1), -winners)
        assert np.all(np.asarray(gpufma.any(resident == -1, axis=-1)))
        assert np.all(np.asarray(gpufma.all(resident < 0, axis=-1)))


@pytest.mark.parametrize("shape", [(30_011,), (9001, 3), (3, 9001), (170, 180)])
def test_arrays_above_the_binding_limit(cramped, shape):
    x = normal("f2", *shape)
    for operand in (x, gpufma.asarray(x, device=cramped)):
        for axis in range(len(shape)):
            for reduce in (gpufma.max, lambda v, **options: gpufma.vecdot(v, v, add=1, **options)):
                assert_same_bits(
                    reduce(operand, axis=axis, device=cramped), reduce(x, axis=axis, device="host")
                )


def test_matmul_never_builds_the_products(device):
    x = small_integers(300, 300, dtype="f8")
    gpufma.matmul(x[:2], x, device=device)
    tracemalloc.start()
    product = gpufma.matmul(x, x, device=device)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300**3 * 8 // 3
    assert_same_bits(product, x @ x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: gpufma.kernel(lambda v: gpufma.sum(v))(x), TypeError, "the kernel's own .sum"),
        (lambda x: gpufma.kernel(operator.matmul)(x, x), TypeError, "the kernel's own .sum"),
        (lambda x: gpufma.dot(x, x), ValueError, "length 3 with one of length 2"),
        (lambda x: gpufma.matmul(x, 2.0), ValueError, "at least one axis"),
        (lambda x: gpufma.vecdot(x, x, add=x), ValueError, "add has shape"),
        (lambda x: gpufma.sum(x, axis=2), np.exceptions.AxisError, "out of bounds"),
        (lambda x: gpufma.vecdot(x > 0, x), TypeError, "masks only"),
        (lambda x: gpufma.sum(x, dtype=int), TypeError, "int64"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3)))
