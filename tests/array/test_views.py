"""Indexing gives views, and every operation treats them as NumPy does."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from support import normal

import gpufma
from gpufma.placement.device import wgpu_backend
from gpufma.testing import assert_same_bits

dtypes = st.sampled_from(["?", "f2", "f4", "f8"])


def values_of(dtype, *shape, seed=0):
    return np.array(normal("f8", *shape, seed=seed).clip(0)).astype(dtype)


@settings(max_examples=40)
@given(data=st.data(), dtype=dtypes)
def test_indexing_and_assignment(device, data, dtype):
    shape = data.draw(array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=7))
    key = data.draw(basic_indices(shape, allow_newaxis=True))
    values = values_of(dtype, *shape)
    x = gpufma.asarray(values, device=device)
    earlier = x[key], values[key]
    assert_same_bits((x[key], x.T, x[key].copy()), (values[key], values.T, values[key]))
    x[key] = values[key] = values_of(dtype, *values[key].shape[-1:], seed=1)
    assert_same_bits(x, values)
    assert_same_bits(*earlier)


@st.composite
def windows(draw, shape):
    """Keys that take `shape` from an array of 12 by 12, at any offset and with any steps."""
    key = []
    for length in shape:
        step = draw(st.sampled_from([1, 1, 2, -1]))
        first = draw(st.integers(0, 11 - (length - 1) * abs(step)))
        key.append(np.arange(12)[first :: abs(step)][:length][:: np.sign(step)])
    return tuple(
        slice(k[0], k[-1] + s if k[-1] + s >= 0 else None, s) for k, s in map(stepped, key)
    )


def stepped(places):
    return places, places[1] - places[0] if len(places) > 1 else 1


@settings(max_examples=30)
@given(data=st.data(), dtype=st.sampled_from(["f2", "f4", "f8"]))
def test_views_of_one_array_as_operands_and_out(device, data, dtype):
    shape = data.draw(st.sampled_from([(5, 5), (1, 6), (3, 1)]))
    first, second, target = (data.draw(windows(shape)) for _ in range(3))
    target = data.draw(st.sampled_from([target, first]))
    values = normal(dtype, 12, 12)
    x = gpufma.asarray(values, device=device)
    for array in (x, values):
        np.subtract(array[first], array.T[second], out=array[target])
        array[first] = array[second]
    assert_same_bits(x, values)


@pytest.mark.parametrize("dtype", ["?", "f2", "f4", "f8"])
@pytest.mark.parametrize("variant", ["auto", "emulated"])
def test_long_rows_at_every_alignment(gpufma_device, dtype, variant):
    values = values_of(dtype, 3, 4, 43)
    x = gpufma.asarray(values, device=gpufma.get_device(gpufma_device, variant=variant))
    for start, length in zip(range(9), (16, 17, 19, 23, 29, 31, 32, 33, 34)):
        row = slice(start, start + length)
        for key in (1, 2, row), (slice(None, None, -1), slice(1, None), row):
            assert_same_bits(x[key].copy(), values[key])


@settings(max_examples=40)
@given(data=st.data())
def test_reshaping_copies_only_where_numpy_does(device, data):
    values = normal("f4", 4, 6, 4)
    x = gpufma.asarray(values, device=device)
    key = data.draw(st.tuples(*[st.sampled_from(np.s_[:, ::2, ::-1, 1:3])] * 3))
    shape = data.draw(st.sampled_from([(-1,), (2, -1), (-1, 2), (2, 1, -1, 2), (-1, 1)]))
    for array in (x, values):
        array[key].reshape(shape)[0] = 9
    assert_same_bits((x, x[key].T.reshape(shape)), (values, values[key].T.reshape(shape)))


def test_writes_through_views_arrive(device):
    values = np.arange(12.0).reshape(3, 4)
    x = gpufma.asarray(values, device=device)
    for array in (x, values):
        rows, parts = list(array), {"bias": array[0]}
        rows[1] += 10
        parts["bias"] *= 3
        array.T[2] -= 1
        array[1:, ::2] += 10
        array[::-1] = array
        array.reshape(-1)[5] = -1
        array[2] = [1, 2, 3, 4]
        array[0] **= 2
        array[0, 0] += 7
        square = array[:, :3]
        square @= square
    assert_same_bits(x, values)


def test_one_element_is_a_scalar_as_in_numpy(device):
    values = np.arange(4.0)
    x = gpufma.asarray(values, device=device)
    for array in (x, values):
        array[0], array[1] = array[1], array[0]
        element = alias = array[2]
        element += 5
        view = array[3, ...]
        view += alias
    assert_same_bits(x, values)
    for write in (lambda: gpufma.abs(x[0], out=x[1]), lambda: operator.setitem(x[1], ..., 0)):
        with pytest.raises(ValueError, match=r"x\[i, \.\.\.\]"):
            write()


def test_in_place_operators_of_masks_and_double_words(device):
    mask = gpufma.asarray([True, False, True, False], device=device)
    tail = mask[1:]
    tail ^= mask[:-1]
    assert mask.tolist() == [True] * 4
    pair = gpufma.asarray([[1, 2], [3, 4]], gpufma.DoubleWord, device)
    alias, row = pair, pair[1]
    alias @= pair
    row **= 2
    assert pair.hi.tolist() == [[7, 10], [225, 484]]
    with pytest.raises(ValueError, match="@= cannot"):
        alias @= pair[:, :1]


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_reductions_read_views(device, dtype):
    values = normal(dtype, 9, 14, 300)
    x = gpufma.asarray(values, device=device)
    for key in np.s_[1, ::-2, 1:], np.s_[::2, 1:-1, 3::5], np.s_[..., 7]:
        for reduce in (gpufma.sum, gpufma.max, gpufma.all):
            for axis in (None, 0):
                expected = reduce(values[key].T, axis=axis, device="host")
                assert_same_bits(reduce(x[key].T, axis=axis), expected)
    assert_same_bits(x[1, 1:] @ x[2, ::-1].T, gpufma.matmul(values[1, 1:], values[2, ::-1].T))
    assert_same_bits(
        gpufma.polyval(x[0, 1:4, 1], x[0, 0, 1:]),
        gpufma.polyval(values[0, 1:4, 1], values[0, 0, 1:]),
    )


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_views_beyond_the_binding_limit(cramped, dtype):
    values = normal(dtype, 150, 170)
    x = gpufma.asarray(values, device=cramped)
    for array in (x, values):
        array[:, 1:151] += array[:, :150].T
        array[::2] *= array[1::2]
        array[1:, 1:] -= np.ones((149, 169), dtype)
    assert_same_bits(x, values)
    for reduce in (gpufma.sum, gpufma.min):
        assert_same_bits(reduce(x[1:, 1:]), reduce(values[1:, 1:], device="host"))


def test_a_long_loop_writes_a_view_in_place(gpufma_device):
    count = gpufma.kernel(lambda x: gpufma.loop(5000, lambda i, s: s + 1, x))
    x = gpufma.zeros((3, 3), "f4", gpufma_device)
    count(x[:, 1], out=x[:, 1])
    assert x.tolist() == [[0, 5000, 0]] * 3


def test_outputs_may_share_an_array_but_no_element(device):
    x = gpufma.asarray([[1.0, 2.0], [2.0**-60, 3.0]], device=device)
    gpufma.two_sum(x[1], x[0], out=(x[0], x[1]))
    assert x.tolist() == [[1, 5], [2.0**-60, 0]]
    with pytest.raises(ValueError, match="overlap"):
        gpufma.two_sum(x[0], x[1], out=(x[0], x[:, 0]))


def test_a_stencil_on_views_is_one_dispatch(gpufma_device, monkeypatch):
    stencil = gpufma.kernel(lambda c, n, s, w, e: c + 0.25 * (n + s + w + e))

    def step(u, v):
        inner = u[1:-1, 1:-1], u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]
        stencil(*inner, out=v[1:-1, 1:-1])

    values = normal("f4", 2, 40, 37)
    u, v = (gpufma.asarray(x, device=gpufma_device) for x in values)
    step(u, v)
    commands, context = [], wgpu_backend(gpufma_device).context
    record = context._record
    monkeypatch.setattr(context, "_record", lambda *args: commands.append(args) or record(*args))
    step(u, v)
    assert len(commands) == 1
    step(*values)
    assert_same_bits(v, values[1])


def test_the_buffer_of_a_view(gpufma_device):
    x = gpufma.zeros((4, 4), "f4", gpufma_device)
    assert x[:2].buffer is x.reshape(-1).buffer is x.buffer
    for view in (x[1], x.T, x[:, :2]):
        with pytest.raises(ValueError, match="not contiguous, or does not start"):
            _ = view.buffer
