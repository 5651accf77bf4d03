"""gpufma.jax under each transformation, and tensors from other libraries."""

import numpy as np
import oracle
import pytest
from support import optional

import gpufma
from gpufma.testing import assert_same_bits

jax = optional("jax")
jnp = jax.numpy
jax.config.update("jax_enable_x64", True)


def test_exact_under_jit_and_vmap(fmt):
    operands, expected = jnp.asarray(oracle.hard(fmt)), oracle.expected("fma", fmt, "nearest_even")
    for function in (gpufma.jax.fma, jax.jit(gpufma.jax.fma), jax.jit(jax.vmap(gpufma.jax.fma))):
        result = function(*operands)
        assert isinstance(result, jax.Array)
        assert_same_bits(result, expected)
    assert_same_bits(
        jax.jit(lambda *x: gpufma.jax.fma(*x, rounding="up"))(*operands),
        oracle.expected("fma", fmt, "up"),
    )


def test_on_an_adapter(gpufma_device):
    fmt = oracle.FORMATS["float32"]
    function = jax.jit(lambda *x: gpufma.jax.fma(*x, device=gpufma_device))
    assert_same_bits(function(*oracle.hard(fmt)), oracle.expected("fma", fmt, "nearest_even"))


def test_broadcasting_and_weak_scalars():
    a, b = np.arange(6, dtype="f2").reshape(2, 3), np.arange(4, dtype="f2").reshape(4, 1)
    mapped = jax.jit(jax.vmap(gpufma.jax.fma, in_axes=(0, None, None)))
    assert_same_bits(mapped(a, b, 0.5), a[:, None] * b + 0.5)
    assert_same_bits(gpufma.jax.fma(a, 2, 0.1), gpufma.fma(a, 2, 0.1))


def test_derivatives_keep_subnormals(fmt):
    a, b = (
        np.array([[3, 4, 5]], fmt.bits).view(fmt.dtype),
        np.array([[1], [2]], fmt.bits).view(fmt.dtype),
    )
    ones = np.ones((2, 3), fmt.dtype)

    def total(a, b):
        return gpufma.jax.fma(a, b, ones).sum()

    for transform in (lambda f: f, jax.jit):
        by_a, by_b = transform(jax.grad(total, (0, 1)))(a, b)
        assert np.asarray(by_a).view(fmt.bits).tolist() == [[3, 3, 3]]
        assert np.asarray(by_b).view(fmt.bits).tolist() == [[12], [12]]
    _, change = jax.jvp(gpufma.jax.fma, (a, b, ones), (ones[:1], ones[:, :1], 0 * ones))
    assert np.asarray(change).view(fmt.bits).tolist() == [[4, 5, 6], [5, 6, 7]]


def test_a_wrapped_kernel():
    @gpufma.kernel(static="sign")
    def power(x, n, sign):
        return gpufma.loop(n, lambda i, s: s * x, sign * 1.0), x > 0

    wrapped = gpufma.jax.wrap(power)
    value, positive = jax.jit(wrapped, static_argnames="sign")(jnp.array([2.0, -1.0]), 3, sign=-1)
    assert (value.tolist(), positive.tolist()) == ([-8, 1], [True, False])

    assert jax.grad(gpufma.jax.fma, (0, 1))(2.0, 3.0, 4.0) == (3, 2)
    assert jax.jvp(gpufma.jax.fma, (2.0, 3.0, 4.0), (1.0, 1.0, 1.0)) == (10, 6)

    def cube(x):
        return wrapped(x, 3, 1)[0]

    assert jax.jit(jax.vmap(jax.grad(jax.grad(cube))))(jnp.array([2.0, 5.0])).tolist() == [12, 30]
    assert jax.jacfwd(cube)(jnp.array([2.0, 5.0])).tolist() == [[12, 0], [0, 75]]


def test_float64_is_never_rounded_on_its_way_in():
    with jax.enable_x64(False), pytest.raises(TypeError, match="jax_enable_x64"):
        gpufma.jax.fma(np.ones(2), 1, 1)


class Tensor:
    """As a PyTorch tensor is: DLPack, and a dtype that NumPy does not know."""

    dtype = "its own"

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_tensors_in_and_out(fmt):
    operands, expected = oracle.hard(fmt), oracle.expected("fma", fmt, "nearest_even")
    a, b, c = map(jnp.asarray, operands)
    result = gpufma.fma(a, Tensor(b), gpufma.asarray(Tensor(c), device="host"))
    assert_same_bits(jnp.from_dlpack(result), expected)


def test_a_lazily_negated_tensor_keeps_its_sign():
    tensor = Tensor(jnp.ones(1))
    tensor.resolve_neg = lambda: Tensor(-jnp.ones(1))
    assert gpufma.add(tensor, 0) == -1


def test_integers_tables_and_early_exits():
    @gpufma.kernel(tables="y")
    def climb(x, j, y):
        return gpufma.loop(9, lambda i, s: s * y[j], x, until=lambda s: s > 20), (j << 1) % 3

    x, j, y = np.float32([1, 30, 2]), np.int32([0, 1, -1]), np.float32([2, 9, 3, 5])
    wrapped = gpufma.jax.wrap(climb)
    for call in (wrapped, jax.jit(wrapped), jax.vmap(wrapped, (0, 0, None))):
        assert_same_bits(tuple(map(np.asarray, call(x, j, y))), climb(x, j, y))
    assert jax.grad(lambda x: wrapped(x, j, y)[0].sum())(x).tolist() == [32, 1, 25]
    with pytest.raises(ValueError, match="is a table"):
        jax.grad(lambda y: wrapped(x, j, y)[0].sum())(y)
    halves = jax.jit(gpufma.jax.wrap(gpufma.frexp))(x)
    assert_same_bits(tuple(map(np.asarray, halves)), np.frexp(x))
