"""Types, scalars, shapes, layouts, `out=` and errors."""

import ml_dtypes
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from support import normal

import gpufma
from gpufma import fma
from gpufma.testing import assert_same_bits

X = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [("f2", "bfloat16", "f4"), ("f2", "f4", "f4"), ("bfloat16", "f8", "f8"), ("bfloat16",) * 3],
)
def test_promotion(device, first, second, result):
    a, b = normal(first, 9), normal(second, 9, seed=1)
    assert_same_bits(
        fma(a, b, a, device=device), oracle.compute("fma", *(x.astype(result) for x in (a, b, a)))
    )


def test_scalars_and_lists(device):
    assert_same_bits(fma(0.1, 10, -1, device=device), np.float64(2.0**-54))
    assert type(fma(0.1, 10, -1, device=device)) is np.float64
    assert_same_bits(
        fma([[0.1], [1]], (10, 1), -1, device=device), np.array([[2.0**-54, 0.1 - 1], [9, 0]])
    )
    assert fma(X, [1, 2, 3], 0, device=device).dtype == np.float64
    assert fma(X, np.float64(2), 0, device=device).dtype == np.float64
    assert_same_bits(fma(X, 0.1, 0, device=device), X * np.float32(0.1))
    assert_same_bits(fma(np.float16(2), np.array(3, "f2"), 1, device=device), np.float16(7))


def test_python_scalars_round_once():
    twice_gives_even = 2**60 + 2**36 + 1
    assert fma(X, twice_gives_even, 0)[0] == 2**60 + 2**37
    assert gpufma.astype(twice_gives_even, "f4") == 2**60 + 2**37
    assert gpufma.astype(-(2**60) - 1, "f4", rounding="down") == -(2**60) - 2**37
    assert fma(X.astype("bfloat16"), 1 + 2.0**-8 + 2.0**-40, 0)[0] == 1 + 2.0**-7


@given(
    st.floats(allow_nan=False) | st.integers(-(2**200), 2**200), st.sampled_from(oracle.ALL_FORMATS)
)
def test_any_scalar_is_rounded_or_refused(number, fmt):
    expected = oracle.from_mpfr([oracle.context(fmt).mul(oracle.gmpy2.mpfr(number, 300), 1)], fmt)
    spoiled = number != 0 and abs(number) != np.inf and (expected[0] == 0 or np.isinf(expected[0]))
    if spoiled:
        with pytest.raises(ValueError, match="becomes"):
            gpufma.multiply(np.ones(1, fmt.dtype), number)
    else:
        assert_same_bits(gpufma.multiply(np.ones(1, fmt.dtype), number), expected)


@pytest.mark.parametrize(
    ("operands", "options", "error", "message"),
    [
        ((np.arange(3), X, X), {}, TypeError, r"int64.*astype\(x, np.float64\)"),
        ((X, np.int32(2), X), {}, TypeError, r"float\(x\)"),
        ((X, X.astype(complex), X), {}, TypeError, "complex128"),
        ((X, X > 0, X), {}, TypeError, "masks only"),
        ((X, True, X), {}, TypeError, "masks only"),
        ((X, "1", X), {}, TypeError, "not with str"),
        ((X, None, X), {}, TypeError, "NoneType"),
        ((X, [1, None, 2], X), {}, TypeError, "NoneType"),
        ((X, [np.arange(3)], X), {}, TypeError, "int64"),
        ((X, [[1], [1, 2]], X), {}, ValueError, "inhomogeneous"),
        ((X, np.ma.array(X, mask=[0, 1, 0]), X), {}, TypeError, "mask"),
        ((X, [np.ma.array(X, mask=[0, 1, 0])], X), {}, TypeError, "mask"),
        ((X, X[:2], X), {}, ValueError, r"\(3,\), \(2,\), \(3,\) do not broadcast"),
        ((X, np.ones((2, 3), "f4"), X), {}, ValueError, "out has shape"),
        ((X, X.astype("f8"), X), {}, TypeError, "round twice"),
        ((X, 1e-60, X), {}, ValueError, "becomes 0"),
        ((X, 10**400, X), {}, ValueError, "becomes infinity"),
        ((X, 0.1, X), {"rounding": "up"}, ValueError, "not exact"),
        ((X, X, X), {"rounding": "nearest"}, ValueError, "nearest_even"),
        ((X, X, X), {"device": "no such thing"}, ValueError, "This machine has"),
        ((X, X, X), {"device": 99}, ValueError, "no device matches"),
        ((X, X, X), {"device": 1.5}, TypeError, "a name or an index"),
    ],
)
def test_errors_name_the_cause_and_leave_out_untouched(operands, options, error, message):
    out = np.full(3, 7, np.float32)
    with pytest.raises(error, match=message):
        fma(*operands, out=out, **options)
    assert (out == 7).all()


def test_longdouble_is_refused():
    if np.dtype(np.longdouble) == np.float64:
        pytest.skip("long double is float64 here")
    with pytest.raises(TypeError, match="astype"):
        fma(X.astype(np.longdouble), 1, 1)


def test_bad_outs():
    for out, error in [
        ([0, 0, 0], TypeError),
        (np.ma.array(X), TypeError),
        (np.broadcast_to(X, 3), ValueError),
    ]:
        with pytest.raises(error):
            fma(X, X, X, out=out)
    out = np.empty(3, "f4")
    with pytest.raises(ValueError, match="overlap"):
        gpufma.two_sum(X, X, out=(out, out[::-1]))
    with pytest.raises(TypeError, match="tuple of 2"):
        gpufma.two_sum(X, X, out=out)


@settings(max_examples=25)
@given(
    shapes=mutually_broadcastable_shapes(num_shapes=3, max_dims=4, min_side=0, max_side=7),
    dtype=st.sampled_from(["f2", "f8"]),
)
def test_broadcasting(device, shapes, dtype):
    operands = [normal(dtype, *shape, seed=k) for k, shape in enumerate(shapes.input_shapes)]
    expected = oracle.compute("fma", *operands)
    assert_same_bits(fma(*operands, device=device), expected)
    assert_same_bits(fma(*(gpufma.asarray(x, device=device) for x in operands)), expected)


def test_every_short_length(device, fmt):
    for length in [*range(18), 255, 257, 1023, 2049]:
        operands = oracle.hard(fmt)[:, :length]
        expected = oracle.expected("fma", fmt, "nearest_even")[:length]
        assert_same_bits(fma(*operands, device=device), expected)
        assert_same_bits(fma(gpufma.asarray(operands[0], device=device), *operands[1:]), expected)


def layouts(x, folder):
    """Arrays with the values of `x`, in every way that memory can hold them."""
    yield np.asfortranarray(x)
    yield np.repeat(x, 2, axis=1)[:, ::2]
    yield x[::-1, ::-1].copy()[::-1, ::-1]
    if x.dtype != ml_dtypes.bfloat16:
        yield x.astype(x.dtype.newbyteorder())
    unaligned = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    unaligned[...] = x
    yield unaligned
    mapped = np.memmap(folder / "x", x.dtype, "w+", shape=x.shape)
    mapped[...] = x
    yield mapped


def test_any_layout(device, fmt, tmp_path):
    a, b, c = oracle.hard(fmt)[:, : 37 * 41].reshape(3, 37, 41)
    expected = oracle.compute("fma", a, b, c)
    for odd in layouts(a, tmp_path):
        assert_same_bits(fma(odd, b, c, device=device), expected)
        assert_same_bits(
            fma(odd, b[0], c[:, :1], device=device), oracle.compute("fma", a, b[0], c[:, :1])
        )
        assert_same_bits(gpufma.asarray(odd, device=device), a)
        assert fma(odd, b, c, out=odd, device=device) is odd
        assert_same_bits(odd, expected)


def test_masks_take_any_non_zero_byte(device):
    mask = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert_same_bits(gpufma.where(mask, 1.0, 0.0, device=device), np.array([0.0, 1, 1, 1]))


@pytest.mark.parametrize("size", [50, 1_300_000])
def test_out_may_overlap_an_input(device, size):
    for read, write in [
        (np.s_[:-1], np.s_[1:]),
        (np.s_[1:], np.s_[:-1]),
        (np.s_[::-1], np.s_[:]),
        (np.s_[:1], np.s_[:]),
    ]:
        x = np.arange(1, size, dtype=np.float32)
        expected = x.copy()
        expected[write] = x[read] * 3 + 1
        fma(x[read], 3, np.ones_like(x[write]), out=x[write], device=device)
        assert_same_bits(x, expected)


def test_outputs_may_swap_the_inputs(device):
    swap = gpufma.kernel(lambda x, y: (y, x))
    for make in (np.array, lambda x: gpufma.asarray(x, device=device)):
        x, y = make([1.0, 2.0]), make([3.0, 4.0])
        swap(x, y, out=(x, y), device=device)
        assert_same_bits((x, y), ([3.0, 4.0], [1.0, 2.0]))


def test_inputs_broadcast_to_out_of_either_kind(device):
    for out in (np.empty((2, 3), "f4"), gpufma.empty((2, 3), "f4", device)):
        for x in (X, gpufma.asarray(X, device=device)):
            out[...] = 0
            assert fma(x, 2, 1, out=out, device=device) is out
            assert_same_bits(out, np.full((2, 3), 3, "f4"))


def test_assert_same_bits_reports_hex_and_ulps():
    with pytest.raises(
        AssertionError, match=r"\[1\] got 0x3f800002 .* expected 0x3f800000 .*2 ulp"
    ):
        assert_same_bits(np.array([1, 1 + 2.0**-22], "f4"), np.ones(2, "f4"))
    for actual, expected in [
        (0.0, -0.0),
        (np.nan, -np.nan),
        (X, X.astype("f8")),
        (X, X[:1]),
        ((X, X), (X,)),
    ]:
        with pytest.raises(AssertionError):
            assert_same_bits(actual, expected)
