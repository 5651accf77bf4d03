"""Tracing, caching, loops and limits."""

import functools
import math
import pickle

import numpy as np
import oracle
import pytest
from support import normal

import gpufma
from gpufma import fma, kernel, loop, where
from gpufma.backends.wgpu.codegen import costs
from gpufma.ir import slicing
from gpufma.ir.program import MAX_OPERATIONS
from gpufma.placement.device import wgpu_backend
from gpufma.testing import assert_same_bits

X = normal("f4", 9)
SCALE = 2.0


@kernel
def scaled(x):
    return x * SCALE


def test_kernels_compose_and_return_tuples(device):
    @kernel
    def both(x, *, shift=1.0):
        return scaled(x) + shift, x > 0, 1.5

    assert_same_bits(both(X, device=device), (X * 2 + 1, X > 0, np.full(9, 1.5)))
    out = np.empty(9, "f4"), np.empty(9, bool), np.empty(9)
    assert all(a is b for a, b in zip(both(X, shift=3, out=out, device=device), out))
    assert_same_bits(out[0], X * 2 + 3)
    assert pickle.loads(pickle.dumps(scaled))(X).tolist() == (X * 2).tolist()


def test_scalars_stay_float64_until_they_meet_an_array(device):
    formula = kernel(lambda x, s, t: where(s > t, x * ((s + t) * 1e30 / gpufma.sqrt(2e60)), t))
    assert_same_bits(
        formula(X, 0.7, 0.1, device=device), X * np.float32((0.7 + 0.1) * 1e30 / math.sqrt(2e60))
    )
    assert_same_bits(formula(X, 0, 0.1, device=device), np.full(9, 0.1, "f4"))
    assert_same_bits(
        formula(3.0, 2, 1, device=device), np.float64(3 * (3 * 1e30 / math.sqrt(2e60)))
    )


def test_only_static_scalars_recompile(gpufma_device, compiled):
    @kernel(static=("degree",))
    def power(x, scale, degree):
        return functools.reduce(gpufma.multiply, [x] * degree, scale)

    def compiles(*args, **named):
        before = len(compiled)
        result = power(X, *args, **named, device=gpufma_device)
        return result, len(compiled) - before

    gpufma.add(X, X, device=gpufma_device)  # the canaries
    for scale, degree, expected in [(0.5, 5, 1), (0.25, 5, 0), (3, 5, 0), (0.5, 6, 1)]:
        result, count = compiles(scale, degree=degree)
        assert count == expected
        assert_same_bits(result, functools.reduce(np.multiply, [X] * degree, scale))
    assert "@compute" in power.wgsl(X, 1.0, 2, device=gpufma_device)


def test_each_variant_has_its_own_shader(gpufma_device):
    emulated = gpufma.get_device(gpufma_device, variant="emulated")
    fused, x = kernel(lambda x: fma(x, x, x)), X.astype("f2")
    assert "f16_widened_fma" in fused.wgsl(x, device=gpufma_device)
    text = fused.wgsl(x, device=emulated)
    assert not any(word in text for word in ("f32", "f64", "u64", "enable"))


def leak(x):
    inside = []
    loop(2, lambda i, s: inside.append(s * x) or s, x)
    return inside[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else -x, "gpufma.where"),
        (lambda x: max(x, 0), "gpufma.fmax"),
        (lambda x: math.sin(x), "gpufma's functions"),
        (lambda x: np.exp(x), "no exact np.exp"),
        (lambda x: x**3, r"x \* x \* x"),
        (lambda x: x % 2, "floor"),
        (lambda x: x[0], "one element at a time"),
        (lambda x: x + X, "as an argument"),
        (lambda x: x & x, "mask is needed"),
        (lambda x: where(x, x, x), "mask is needed"),
        (lambda x: (x > 0) * x, "masks only"),
        (lambda x: None, "must return"),
        (lambda x: gpufma.abs(x, device="host"), "outermost"),
        (lambda x: loop(x, lambda i, s: s, x), "count must be"),
        (lambda x: loop(2, lambda i, s: loop(i, lambda j, t: t, s), x), "count must be"),
        (lambda x: loop(2**31, lambda i, s: s, x), "at most"),
        (lambda x: loop(2, lambda i, s: (s, s), x), "same structure"),
        (lambda x: loop(2, lambda i, s: s.astype("f8"), x), "keep its type"),
        (leak, "loop's state"),
        (lambda x: loop(2, lambda i, s: s + [1, 2][i], x), "tables="),
        (lambda x: loop(2, lambda i, s: s + X[i + 1], x), "tables="),
        (lambda x: loop(2, lambda i, s: {"b": x}, {"a": x}), r"keys \['a'\], not \['b'\]"),
        (lambda x: gpufma.floor(gpufma.DoubleWord(x)), r"x.astype\(np.float64\)"),
        (lambda x: np.linalg.det(x), "np.linalg.det does not"),
    ],
)
def test_errors_say_what_to_write(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kernel(function)(X)


def recurrences(x, n, m):
    def outer(i, state):
        total, (a, b), below = state
        inner = loop(m, lambda j, s: s * 0.5 + (i - j) * x, a)
        return total * 0.25 + inner, (b, a), below ^ (total < x)

    total, (a, b), below = loop(n, outer, (0.0, (x, -x), x > 0))
    return loop(n + 1, lambda i, s: s * 0.75 + a, total) - b, below


@pytest.mark.parametrize(("n", "m"), [(0, 3), (3, 0), (4, 5), (700, 2), (2, 4000)])
def test_loops_match_python(variants, n, m):
    x = np.hstack([X, np.float32([1e-40, 0, np.inf])])
    with np.errstate(all="ignore"):
        value, below = recurrences(x, n, m)
    value[np.isnan(value)] = np.nan
    for place in variants(oracle.FORMATS["float32"]):
        assert_same_bits(kernel(recurrences)(x, np.int64(n), m, device=place), (value, below))


def test_a_dict_as_state_and_as_result(device):
    def step(i, state):
        return {"total": state["total"] + state["term"], "term": state["term"] * 0.5}

    halves = kernel(lambda x: loop(3, step, {"term": x, "total": 0.0}))
    out = {"total": np.empty_like(X), "term": np.empty_like(X)}
    for result in (halves(X, device=device), halves(X, out=out, device=device), out):
        assert_same_bits((result["term"], result["total"]), (X / 8, X + X / 2 + X / 4))


def test_a_million_iterations_are_all_done(gpufma_device):
    count = kernel(lambda x, step, n: loop(n, lambda i, s: s + step, x))
    for dtype, step in [("f4", 1), ("f4", 2.0**-149), ("f8", 1)]:
        x = gpufma.asarray((np.arange(5) * step).astype(dtype), device=gpufma_device)
        count(x, step, 1_000_000, out=x)
        assert_same_bits(x, ((np.arange(5) + 1e6) * step).astype(dtype))


def test_no_dispatch_exceeds_the_budget():
    program = slicing.resumable(kernel(recurrences)._traced((X, 1, 1), {})[0].program).program
    nest = slicing.nest_of(program, lambda statement: costs.steps(program, statement))
    for counts in [(900, 7, 5000), (3, 9000, 0)]:
        for slices in slicing.schedule(nest, counts, 1000):
            lengths = [len(range(*slices.get(k, slicing.Slice())[:2])) for k in range(3)]
            assert nest.total(lengths) <= 1100


@pytest.mark.parametrize("n", [150, 3000])
def test_the_slowest_path_stays_within_mesas_limit(gpufma_device, n):
    """Four lanes of subnormals, through the table of steps, in nested loops with much state."""

    def outer(i, state):
        inner = loop(1, lambda j, terms: [term + 0.0 for term in terms], state)
        return [term * 1.0 for term in inner[:-1]] + [-inner[-1]]

    churn = kernel(lambda x, n: [sum(loop(n, outer, [x * (k + 1) for k in range(12)])), x > 0])
    x = np.arange(1, 9, dtype=np.uint16).view("bfloat16")
    assert_same_bits(tuple(churn(x, n, device=gpufma_device)), tuple(churn(x, 2, device="host")))


def long_formula(x, operations):
    total = x
    for k in range(operations // 4):
        total = (
            fma(total, x, 1 / (k + 2)) / (x * total + 3)
            if k % 50 == 0
            else (fma(total, x, 1 / (k + 2)) - x) * 0.5 + x
        )
    return total


@pytest.mark.parametrize("name", ["bfloat16", "float64"])
def test_the_largest_kernel_runs(gpufma_device, name):
    long = kernel(long_formula, static="operations")
    x = np.hstack([np.linspace(-1, 1, 30), [1e-39, 1e-310]]).astype(name)
    assert_same_bits(
        long(x, MAX_OPERATIONS, device=gpufma_device), long(x, MAX_OPERATIONS, device="host")
    )


@pytest.mark.parametrize("operations", [MAX_OPERATIONS + 4, 10**9])
def test_a_larger_kernel_is_refused(operations):
    with pytest.raises(ValueError, match="at most 4000 operations"):
        kernel(long_formula, static="operations")(X, operations)


def test_more_arrays_than_bindings(gpufma_device):
    total = kernel(lambda *terms: sum(terms))
    limit = wgpu_backend(gpufma_device).context.max_bindings
    if limit > 100:
        pytest.skip("this adapter binds as many as a kernel can use")
    with pytest.raises(ValueError, match=f"has {limit} to spare .max-storage-buffers"):
        total(*[X] * limit, device=gpufma_device)
    assert_same_bits(total(*[X] * (limit - 2), device=gpufma_device), sum([X] * (limit - 2)))
