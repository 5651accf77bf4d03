"""An Array behaves as a NumPy user expects, or says why not."""

import copy
import operator
import pickle

import numpy as np
import pytest
from support import normal

import gpufma
from gpufma.testing import assert_same_bits


def test_attributes_and_conversions(device):
    values = normal("f2", 3, 5)
    x = gpufma.asarray(values, device=device)
    assert (x.shape, x.dtype, x.ndim, x.size, x.nbytes, len(x)) == ((3, 5), "f2", 2, 15, 30, 3)
    assert x.device is device and gpufma.asarray(x) is x
    assert float(x[1, 2]) == values[1, 2] and x.tolist() == values.tolist()
    assert [np.asarray(row).tolist() for row in x] == values.tolist()
    assert np.shape(x) == (3, 5) and bool(x[0, 0] > -9)
    assert_same_bits(x.astype("f8"), values.astype("f8"))
    assert_same_bits((x > 0).astype("f4"), (values > 0).astype("f4"))
    assert_same_bits(x.to_device("host").to_device(device), values)
    for duplicate in (x.copy(), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        duplicate += 1
        assert duplicate.device is device
        assert_same_bits(duplicate, values + 1)
    values[0] = 0
    np.asarray(x)[1] = 0
    assert_same_bits(x, normal("f2", 3, 5))


def test_repr(device):
    assert repr(gpufma.asarray([1, 2.5], device=device)) == (
        f"Array([1. , 2.5], shape=(2,), dtype=float64, device={device.name!r})"
    )
    assert "[0., 1., 2., ..., 4997., 4998., 4999.]" in repr(
        gpufma.asarray(np.arange(5000.0), device=device)
    )


def test_creation(device, fmt):
    assert_same_bits(gpufma.full((3, 3), 1.5, fmt.dtype, device), np.full((3, 3), 1.5, fmt.dtype))
    assert_same_bits(gpufma.zeros(9, fmt.dtype, device), np.zeros(9, fmt.dtype))
    assert_same_bits(gpufma.zeros((2, 0), bool, device), np.zeros((2, 0), bool))
    assert_same_bits(
        gpufma.asarray(np.arange(5), fmt.dtype, device), np.arange(5).astype(fmt.dtype)
    )
    assert gpufma.empty((), fmt.dtype, device).shape == ()
    with pytest.raises(ValueError, match="negative"):
        gpufma.empty(-1, fmt.dtype, device)


def test_operators(device):
    a, b = normal("f4", 2, 7)
    for name in ("add", "sub", "mul", "truediv"):
        function, in_place = getattr(operator, name), getattr(operator, "i" + name)
        x = gpufma.asarray(a, device=device)
        for left, right, expected in [
            (x, b, (a, b)),
            (b, x, (b, a)),
            (3, x, (3, a)),
            (np.float32(3), x, (3, a)),
        ]:
            result = function(left, right)
            assert isinstance(result, gpufma.Array)
            assert_same_bits(result, function(*expected))
        assert in_place(x, x) is x
        assert_same_bits(x, function(a, a))
    x = gpufma.asarray(a, device=device)
    assert_same_bits(
        (-x, abs(x), +x, x**2, np.sqrt(abs(x))), (-a, abs(a), a, a * a, np.sqrt(abs(a)))
    )
    assert_same_bits(np.where(x > 0, x, b), np.where(a > 0, a, b))
    with pytest.raises(TypeError, match="round twice"):
        x += b.astype("f8")


@pytest.mark.parametrize(
    "use",
    [
        np.sin,
        np.multiply.reduce,
        np.median,
        np.sort,
        lambda x: x**3,
        lambda x: np.add(x, x, where=True),
        lambda x: gpufma.abs([x]),
    ],
)
def test_nothing_downloads_silently(use):
    with pytest.raises(TypeError):
        use(gpufma.zeros(3, device="host"))


def test_bad_indices_and_assignments():
    x = gpufma.zeros(3, "f4", "host")
    for key in (3, [3], [0.0], x > 0, True, (0, 0)):
        with pytest.raises(IndexError):
            x[key]
    with pytest.raises(TypeError, match="round silently"):
        x[:] = np.ones(3)
    with pytest.raises(ValueError, match="cannot assign"):
        x[:] = np.ones(2, "f4")
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)


def test_where_arrays_compute(gpufma_device):
    here, there = (gpufma.full(3, 2.0, device=place) for place in (gpufma_device, "host"))
    with pytest.raises(ValueError, match="to_device"):
        here + there
    moved = gpufma.add(here, there, device="host")
    assert moved.device.kind == "host" and moved.tolist() == [4] * 3
    emulated = gpufma.get_device(gpufma_device, variant="emulated")
    assert (here.to_device(emulated) + here).device is emulated
