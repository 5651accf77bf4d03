"""Python's numbers are rounded once, from their exact values, or refused."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command

import gpufma
from gpufma import DoubleWord, kernel
from gpufma.testing import assert_same_bits

ODD = 2**53 + 1
formats, modes = st.sampled_from(oracle.ALL_FORMATS), st.sampled_from(oracle.MODES)
# Each has a few bits far apart, so that it lies next to a tie in some format.
sparse = st.lists(st.integers(0, 62), min_size=1, max_size=3).map(
    lambda ks: sum(1 << k for k in {*ks})
)
integers = st.builds(lambda n, sign: n * sign, sparse, st.sampled_from([1, -1]))
numbers = st.one_of(
    integers,
    st.builds(lambda n, k: n * Fraction(2) ** k, integers, st.integers(-1200, 1100)),
    st.builds(lambda n, k: Decimal(f"{n}e{k}"), integers, st.integers(-350, 320)),
)


def value_of(pair):
    return sum(map(Fraction, (float(pair.hi), float(pair.lo))))


@given(numbers, formats, modes)
def test_a_cast_rounds_once(number, fmt, rounding):
    expected = oracle.rounded([Fraction(number)], fmt, rounding)
    assert_same_bits(gpufma.astype(number, fmt.dtype, rounding=rounding), expected[0])
    assert_same_bits(gpufma.astype([number, 0.5], fmt.dtype, rounding=rounding)[:1], expected)
    inside = kernel(lambda x: gpufma.astype(number, fmt.dtype, rounding=rounding))
    assert_same_bits(inside(np.ones(1)), expected)


@given(st.lists(integers, min_size=1, max_size=9), formats, modes)
def test_integer_arrays_round_once(values, fmt, rounding):
    for given_values in (values, [abs(n) << 1 | 1 for n in values]):
        array = np.array(given_values, "i8" if given_values is values else "u8")
        expected = oracle.rounded(list(map(Fraction, given_values)), fmt, rounding)
        assert_same_bits(gpufma.astype(array, fmt.dtype, rounding=rounding), expected)
        if rounding == "nearest_even":
            assert_same_bits(gpufma.asarray(array, fmt.dtype, "host"), expected)
        pairs = gpufma.astype(array, DoubleWord)
        assert [value_of(pair) for pair in pairs] == given_values


def test_lists_round_once_with_a_dtype(device):
    assert gpufma.asarray([2**53 + 2**29 + 1], "float32", device).item() == 2**53 + 2**30
    pair = gpufma.asarray([ODD, 0.5, Fraction(1, 3)], DoubleWord["float64"], device)
    assert pair.lo.tolist() == [1, 0, float(Fraction(1, 3) - Fraction(1 / 3))]
    x = gpufma.zeros(2, "f4", device)
    x[:] = [2**53 + 2**29 + 1, 10**400]
    assert x.tolist() == [2**53 + 2**30, np.inf]


@pytest.mark.parametrize(
    "call",
    [
        lambda: gpufma.sum([ODD, -(2**53)]),
        lambda: gpufma.sum([[0.5], [ODD]]),
        lambda: gpufma.add([2**63, -1, ODD], 0),
        lambda: gpufma.polyval([ODD, 1], 2.0),
        lambda: gpufma.asarray(range(ODD, ODD + 1), device="host"),
    ],
)
def test_a_list_that_float64_cannot_hold_is_refused(call):
    with pytest.raises(ValueError, match=f"{ODD} exactly; round it with gpufma.astype"):
        call()


def test_a_list_that_float64_holds_is_taken():
    assert gpufma.sum([2**70, 1, -(2**70), Fraction(1, 2), Decimal("0.25"), 1e300, -1e300]) == 1.75


@pytest.mark.parametrize(
    "call",
    [
        lambda: gpufma.add(ODD, 0, rounding="up"),
        lambda: gpufma.add(np.ones(1), Fraction(1, 3), rounding="up"),
        lambda: kernel(lambda x, k: x * gpufma.add(k, 0.0, rounding="up"))(np.ones(1), ODD),
        lambda: kernel(lambda x, k: gpufma.add(x, k + 1, rounding="up"))(np.ones(1), 2**53),
    ],
)
def test_a_directed_rounding_refuses_an_inexact_scalar(call):
    with pytest.raises(ValueError, match="not exact in float64"):
        call()


def test_the_command_refuses_one_too():
    assert "0.3 is not exact in float64" in command("fma 0.3 1 0 --rounding up --device host", 1)


def test_integer_arguments_compute_as_python_does(device):
    def formula(x, k):
        return (
            x * -k,
            x * (k * -3),
            x * ((k + 2**53 + 2**29) + 1 - k),
            gpufma.where(k + ODD > 2**53, x, -x),
        )

    x = np.ones(2, "f4")
    expected = x * 0, x * 0, x * (2**53 + 2**30), x
    assert_same_bits(kernel(formula)(x, 0, device=device), expected)
    signs = kernel(lambda x: gpufma.loop(1, lambda i, s: (x * -i, x * (i * -2)), (x, x)))
    assert_same_bits(signs(x, device=device), (x * 0, x * 0))
    assert_same_bits((gpufma.negative(0), gpufma.multiply(0, -1)), (-0.0, -0.0))


PI = "3.14159265358979323846264338327950288"


@pytest.mark.parametrize(
    "number", [PI, Decimal(PI), Fraction(PI), "0x1.000000000000000001p+3", 3**60]
)
def test_a_double_word_from_any_number(number):
    exact = 8 + Fraction(1, 2**69) if str(number).startswith("0x") else Fraction(number)
    pair = DoubleWord(number)
    assert (float(pair.hi), float(pair.lo)) == (float(exact), float(exact - Fraction(float(exact))))
    assert value_of(DoubleWord(str(pair))) == value_of(pair)


def test_a_double_word_formats_with_all_its_digits():
    assert format(DoubleWord(PI), ".30f") == "3.141592653589793238462643383280"
    assert f"{DoubleWord('0.1')} {DoubleWord('-0')} {DoubleWord('-inf'):>5}" == "0.1 -0.0  -inf"
    assert f"{gpufma.asarray(Decimal(PI), DoubleWord['f4'], 'host'):.12e}" == "3.141592653590e+00"
    assert str(DoubleWord(1.0, 2.0**-70)).startswith("1.000000000000000000000847")
    with pytest.raises(ValueError, match="not a number"):
        DoubleWord("pi")
    with pytest.raises(ValueError, match="becomes infinity"):
        DoubleWord("1e99999999999999999999999")
