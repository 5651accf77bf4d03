"""`grad`, against derivatives worked out by hand."""

import pickle

import numpy as np
import pytest

import gpufma
from gpufma import DoubleWord, fma, grad, kernel, loop
from gpufma.testing import assert_same_bits

X, Y = np.array([[4.0, -0.25, 16.0], [2.0, 8.0, -0.5]])


@pytest.mark.parametrize(
    ("function", "by_x", "by_y"),
    [
        (lambda x, y: x + y - x * y, 1 - Y, 1 - X),
        (lambda x, y: fma(x, x, y), 2 * X, 1),
        (lambda x, y: -x / y, -1 / Y, X / Y**2),
        (lambda x, y: gpufma.sqrt(abs(x)), np.sign(X) / 2 / np.sqrt(abs(X)), 0),
        (lambda x, y: gpufma.fma_relu(x, y, 3), [2, 8, 0], [4, -0.25, 0]),
        (lambda x, y: gpufma.copysign(x, y), [1, -1, -1], 0),
        (lambda x, y: gpufma.fmin(x, y) + 2 * gpufma.fmax(x, y), [2, 1, 2], [1, 2, 1]),
        (lambda x, y: gpufma.floor(x) + gpufma.rint(y) * x, np.rint(Y), 0),
        (lambda x, y: x.astype("f2") * y, Y, X),
        (lambda x, y: gpufma.add(*gpufma.two_prod(x, y)), Y, X),
        (lambda x, y: loop(3, lambda i, s: s * x + i, y), 3 * Y * X**2 + 1, X**3),
        (
            lambda x, y: loop(2, lambda i, s: (s[1], loop(2, lambda j, t: t * x, s[0])), (y, 1.0))[
                0
            ],
            2 * X * Y,
            X**2,
        ),
        (lambda x, y: gpufma.polyval([y, 0, 1, 5], x), 3 * Y * X**2 + 1, X**3),
    ],
)
def test_rules(device, function, by_x, by_y):
    actual = grad(kernel(function), (0, 1))(X, Y, device=device)
    assert [x.tolist() for x in actual] == [
        (np.zeros(3) + slope).tolist() for slope in (by_x, by_y)
    ]


@kernel(static="degree")
def power(x, scale, degree):
    for _ in range(degree):
        scale = scale * x
    return scale


def test_higher_derivatives_scalars_and_static_arguments():
    x = X.astype("f4")
    assert_same_bits(grad(grad(power))(x, 0.5, 4), 6 * x**2)
    assert_same_bits(pickle.loads(pickle.dumps(grad(power, 1)))(x, 0.5, degree=2), x**2)
    assert_same_bits(grad(gpufma.multiply)(x, x), x)
    newton = kernel(lambda x: loop(2, lambda i, s: s - power(s, 1, 2) / grad(power)(s, 1, 2), x))
    assert_same_bits(newton(x), x / 4)
    with pytest.raises(ValueError, match="argnums"):
        grad(power, 3)(x, 1, 1)


def test_double_words():
    slope = grad(kernel(lambda x: x * x / 3))(DoubleWord(X))
    assert np.allclose(slope.astype("f8"), 2 * X / 3, rtol=1e-15, atol=0)
