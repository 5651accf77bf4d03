"""Tables in kernels, and loops that stop early."""

import numpy as np
import pytest
from support import normal

import gpufma
from gpufma import kernel, loop
from gpufma.core.types import UINT64
from gpufma.ir.tables import TableKind
from gpufma.testing import assert_same_bits


@kernel(tables=("y",))
def pull(x, y):
    return loop(y.shape[0], lambda j, total: total + (y[j] - x), 0.0)


read = kernel(lambda y, j: y[j], tables="y")


def test_a_table_is_read_by_a_loops_index(device):
    x, y = normal("f4", 37), normal("f4", 50, seed=1)[::-2]
    expected = np.zeros(37, "f4")
    for value in y:
        expected += value - x
    assert_same_bits(pull(x, y, device=device), expected)
    assert_same_bits(pull(x, y=gpufma.asarray(y, device=device)), expected)
    assert_same_bits(pull(x, y[:0], device=device), np.zeros(37, "f4"))
    assert_same_bits(gpufma.grad(pull)(x, y, device=device), np.full(37, -25, "f4"))


@pytest.mark.parametrize("dtype", ["f2", "i8", bool])
def test_computed_indices_of_two_axes(device, dtype):
    y, j = (normal("f8", 5, 7) * 3).astype(dtype), np.arange(-5, 5, dtype="i4")
    corner = kernel(lambda y, j: (y[j, (j * 3) % 7], y[-1, 2]), tables="y")
    assert_same_bits(corner(y, j, device=device), (y[j, (j * 3) % 7], np.full(10, y[-1, 2])))


@pytest.mark.parametrize(
    ("dtype", "bad"), [("i4", 4), ("i4", -5), ("u4", 2**32 - 1), ("i8", 2**32), ("u8", 2**64 - 1)]
)
def test_an_index_out_of_range_is_an_error(device, dtype, bad):
    y, j = np.float32([1, 2, 3, 4]), np.zeros(1001, dtype)
    assert read(y, j, device=device).sum() == 1001
    j[-1] = bad
    with pytest.raises(IndexError, match="out of range"):
        read(y, j, device=device)
    for finish in (np.asarray, lambda _: device.synchronize(), lambda x: float(x.sum())):
        with pytest.raises(IndexError, match="out of range"):
            finish(read(y, gpufma.asarray(j, device=device)))
    # What lies beyond the last element does not count, and the error is reported once.
    assert read(y, gpufma.asarray(j, device=device)[:-1]).tolist() == [1] * 1000


def test_an_empty_table_has_no_entry_to_read(device):
    corner = kernel(lambda y, j: y[0, j], tables="y")
    with pytest.raises(IndexError):
        corner(np.empty((0, 2**30)), np.int32([2**30 - 1]), device=device)


def test_the_positions_of_a_huge_table_take_two_words(device, monkeypatch):
    monkeypatch.setattr(
        TableKind, "of", lambda element, shape: TableKind(element, len(shape), UINT64)
    )
    y, j = normal("f4", 3, 4), np.int32([-3, 2])
    assert_same_bits(
        kernel(lambda y, j: y[j, -1], tables="y")(y[:, 1:], j, device=device), y[j, -1]
    )


def test_an_error_outlasts_the_check_of_a_new_shader(gpufma_device):
    y, j = gpufma.ones(3, device=gpufma_device), gpufma.full(2, np.int32(3), device=gpufma_device)
    result = read(y, j)
    kernel(lambda y, j: y[j - 1] * 0.371, tables="y")(y, j)
    with pytest.raises(IndexError):
        np.asarray(result)


@kernel
def collatz(x, n):
    def step(i, state):
        x, steps = state
        return gpufma.where(x % 2 == 0, x // 2, 3 * x + 1), steps + 1

    return loop(n, step, (x, np.int32(0)), until=lambda state: state[0] == 1)[1]


def collatz_steps(x, n):
    steps = 0
    while x != 1 and steps < n:
        x, steps = 3 * x + 1 if x % 2 else x // 2, steps + 1
    return steps


@pytest.mark.parametrize("n", [0, 20, 2**30])
def test_a_loop_stops_when_its_elements_are_done(device, n):
    """The spare lanes hold 0, which is never done. All 2**30 turns would take minutes."""
    x = np.int64([*range(1, 40), 837_799, 63_728_127])
    assert collatz(x, n, device=device).tolist() == [collatz_steps(v, n) for v in x.tolist()]


def test_no_dispatch_follows_the_last_element(gpufma_device, monkeypatch):
    context, x = gpufma_device._backend.context, np.int64([6, 27])
    collatz(x, 10**6, device=gpufma_device)
    dispatch, seen = context.dispatch, []
    monkeypatch.setattr(context, "dispatch", lambda *given: seen.append(dispatch(*given)))
    assert collatz(x, 10**6, device=gpufma_device).tolist() == [8, 111]
    assert len(seen) <= 2


@pytest.mark.parametrize("length", [9, 3000])
def test_an_element_that_is_done_reads_no_further(device, length):
    @kernel(tables="y")
    def search(x, y):
        j = loop(y.shape[0], lambda i, j: j + 1, 0, until=lambda j: y[j] >= x)
        return j, y[j - 1]

    y, x = np.arange(length, dtype="f4"), np.float32([0.5, 3, length - 1, length + 5])
    found = np.searchsorted(y, x)
    assert_same_bits(search(x, y, device=device), (found.astype("f8"), y[found - 1]))
    past = kernel(lambda x, y: loop(length + 1, lambda i, s: s + y[i], x), tables="y")
    with pytest.raises(IndexError):
        past(x, y, device=device)


def test_nested_loops_stop_each_on_its_own(device):
    def halvings(x, n):
        def outer(i, state):
            x, total = state
            return x - 1, total + loop(n, lambda j, v: v / 2, x * 1000, until=lambda v: abs(v) < 1)

        return loop(n, outer, (x, x * 0), until=lambda state: state[0] <= 0)[1]

    x = np.float32([0, 1, 2.5, 6])
    expected = np.float32([halvings(value, 2**30) for value in x])
    assert_same_bits(kernel(halvings)(x, 2**30, device=device), expected)


def test_a_long_kernel_stops_and_signals_too(device):
    """On an adapter it runs from a table of steps."""

    def shrink(x, y, n):
        def step(i, x):
            for _ in range(30):
                x = x / y[i]
            return x

        return loop(n, step, x, until=lambda x: x < 1)

    x, y, run = np.float64([0.5, 7, 1e9]), np.float64([1.25, 1.5, 3]), kernel(shrink, tables="y")
    assert_same_bits(run(x, y, 2**30, device=device), np.float64([shrink(v, y, 9) for v in x]))
    with pytest.raises(IndexError):
        run(x * 1e200, y, 4, device=device)


def test_until_outside_a_kernel_keeps_each_elements_state(device):
    x = np.float32([1, 3, 50])
    for given in (x, gpufma.asarray(x, device=device)):
        assert loop(9, lambda i, v: v * 2, given, until=lambda v: v > 10).tolist() == [16, 12, 50]


def test_grad_goes_through_until(device):
    power = kernel(lambda x: loop(99, lambda i, p: p * x, x / x, until=lambda p: p > 20))
    assert gpufma.grad(power)(np.float32([2, 3, 5]), device=device).tolist() == [80, 27, 10]


Y = np.ones((2, 2))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, y: y[x, 0], TypeError, "index must be an integer, not float64"),
        (lambda x, y: y[0], IndexError, "2 axes"),
        (lambda x, y: y[0, :], IndexError, "an element at a time"),
        (lambda x, y: x + y, TypeError, r"y\[j\]"),
        (lambda x, y: x * len(y), TypeError, r"shape\[0\]"),
        (lambda x, y: loop(2, lambda i, s: s, x, until=lambda s: s), TypeError, "a mask is needed"),
    ],
)
def test_errors_say_what_to_write(function, error, message):
    with pytest.raises(error, match=message):
        kernel(function, tables="y")(Y, Y)


def test_what_a_table_cannot_do():
    with pytest.raises(ValueError, match="is a table"):
        gpufma.grad(pull, 1)(Y, Y[0])
    with pytest.raises(ValueError, match="binds no buffer"):
        gpufma.wgsl(pull, dtype="f4")
    with pytest.raises(ValueError, match="1 to 8 axes"):
        pull(Y, 1.0)
