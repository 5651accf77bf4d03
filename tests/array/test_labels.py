"""pandas and xarray operands are paired by position, so only if their labels agree."""

import numpy as np
import pytest
from support import optional

import gpufma
from gpufma import DoubleWord
from gpufma.testing import assert_same_bits

pd, xr = map(optional, ("pandas", "xarray"))

SERIES = pd.Series([1.0, 2.0, 4.0], list("abc"))
FRAME = pd.DataFrame(np.arange(9.0).reshape(3, 3), list("xyz"), list("abc"))
GRID = xr.DataArray(FRAME, dims=("row", "column"))


@pytest.mark.parametrize(
    "call",
    [
        lambda: gpufma.dot(SERIES, SERIES[::-1]),
        lambda: gpufma.fma(SERIES, 1, SERIES[::-1]),
        lambda: gpufma.add(FRAME.T, SERIES),
        lambda: gpufma.matmul(FRAME, FRAME),
        lambda: gpufma.matmul(FRAME, SERIES, add=SERIES),
        lambda: gpufma.sum([SERIES, SERIES[::-1]], axis=0),
        lambda: DoubleWord(SERIES, SERIES[::-1] * 0),
        lambda: gpufma.add(GRID, GRID.T),
        lambda: gpufma.add(GRID, GRID[::-1]),
        lambda: gpufma.add(GRID[0], SERIES[::-1]),
        lambda: gpufma.add(xr.DataArray(np.ones(2), dims="a"), xr.DataArray(np.ones(2), dims="b")),
    ],
)
def test_labels_that_differ_are_refused(call):
    with pytest.raises(ValueError, match=r"by position.*to_numpy"):
        call()


def test_labels_that_agree():
    values, table = SERIES.to_numpy(), FRAME.to_numpy()
    assert_same_bits(gpufma.fma(FRAME, SERIES, GRID), table * values + table)
    assert_same_bits(gpufma.matmul(FRAME, SERIES, add=FRAME["a"]), table @ values + table[:, 0])
    assert_same_bits(gpufma.matmul(GRID, GRID.T), table @ table.T)
    assert_same_bits(gpufma.polyval(SERIES, SERIES[::-1]), np.polyval(values, values[::-1]))


@pytest.mark.parametrize("labelled", [SERIES, FRAME, GRID])
def test_operators_with_our_values(labelled):
    tenth, values = DoubleWord("0.1"), labelled.to_numpy()
    for ours, expected in [
        (tenth, values - tenth),
        (gpufma.full(3, 0.5, None, "host"), values - 0.5),
    ]:
        difference = labelled - ours
        assert_same_bits(difference.data if labelled is GRID else difference, expected)
