"""The machine code for each kind of processor: against MPFR, and for its layouts, the reference."""

import re

import numpy as np
import oracle
import pytest
from support import normal

import gpufma
from gpufma import DoubleWord, ops
from gpufma.array.elementwise import kernel_of
from gpufma.backends.llvm import compiler
from gpufma.backends.llvm.backend import LlvmBackend
from gpufma.backends.llvm.runtime import jit, matrices, reducing
from gpufma.backends.reference.backend import REFERENCE
from gpufma.backends.reference.rounding import round_partial
from gpufma.core import cases
from gpufma.core.rounding import Rounding
from gpufma.core.types import FLOAT64, FORMATS, INTEGERS
from gpufma.ir.jobs import Sum
from gpufma.ir.program import identity
from gpufma.placement.device import on_host
from gpufma.testing import assert_same_bits

ON_REFERENCE = on_host(REFERENCE)


def check(host, function, *operands, **options):
    expected = function(*operands, **options, device=ON_REFERENCE)
    assert_same_bits(function(*operands, **options, device=host), expected)


def test_rounded_operations(host, fmt):
    x = oracle.hard(fmt, 3000)
    for rounding in oracle.MODES:
        for op, arity in oracle.ARITY.items():
            actual = getattr(gpufma, op)(*x[:arity], rounding=rounding, device=host)
            assert_same_bits(actual, oracle.compute(op, *x[:arity], rounding=rounding))
        for target in FORMATS.values():
            actual = gpufma.astype(x[0], target.dtype, rounding=rounding, device=host)
            assert_same_bits(actual, oracle.compute("astype", x[0], rounding=rounding, fmt=target))


def test_the_other_primitives(host, fmt):
    for op in ops.PRIMITIVES:
        if not op.rounded and op.takes(fmt):
            operands = zip(op.hard_operands(fmt, 2000), op.operand_types(fmt))
            check(host, kernel_of(op), *(x.view(t.dtype) for x, t in operands))


@pytest.mark.parametrize("element", INTEGERS.values(), ids=str)
def test_integers_and_their_casts(host, element):
    @gpufma.kernel
    def everything(a, b):
        casts = [gpufma.astype(a, name, rounding=mode) for name in FORMATS for mode in oracle.MODES]
        back = [x.astype(a.dtype) for x in casts[::4]]
        return (
            a + b,
            a - b,
            a * b,
            a // b,
            a % b,
            a << b,
            a >> b,
            a & b | a ^ ~b,
            a < b,
            *casts,
            *back,
        )

    check(host, everything, *element.hard_cases(2000).view(element.dtype)[:2])


@pytest.mark.parametrize("turns", [1, 60])
def test_modes_change_within_a_kernel(host, fmt, turns):
    """The same operands in four modes must not be merged. Long code calls its operations."""

    @gpufma.kernel
    def widths(a, b, n):
        def step(i, x):
            low, high = (gpufma.fma(x, b, a, rounding=mode) for mode in ("down", "up"))
            return gpufma.add(
                high - low, gpufma.fma(x, b, a).astype("f2"), rounding="toward_zero"
            ).astype(a.dtype)

        for _ in range(turns):
            a = step(0, a)
        return gpufma.loop(n, step, a), gpufma.divide(1.0, 3.0, rounding="up") * b

    check(host, widths, *cases.ordinary(fmt, 200).view(fmt.dtype)[:2], 3)


def test_groups_and_statistics(host, fmt):
    x = cases.sums(fmt, 11).view(fmt.dtype)
    terms, keys, offsets = x.ravel(), np.arange(x.size) // 11 % 50, np.arange(0, 38) ** 2
    check(host, gpufma.cumsum, x, 0, rounding="up")
    check(host, gpufma.vecdot, terms, terms[::-1], segments=offsets)
    check(host, gpufma.bincount, keys, terms)
    check(host, gpufma.std, cases.ordinary(fmt, 1500)[0].view(fmt.dtype))


def test_tables_and_early_exits(host):
    @gpufma.kernel(tables="y")
    def chase(j, y):
        return gpufma.loop(50, lambda i, j: y[j] + y[i], j, until=lambda j: j < 3)

    y = np.random.default_rng(0).integers(30, size=60, dtype="i4")
    check(host, chase, y, y)
    check(host, gpufma.argmax, y.astype("u8"))
    check(host, gpufma.sum, y)
    with pytest.raises(IndexError):
        chase(y + 40, y, device=host)


def test_many_live_values(host):
    """Their stack frame spans many pages, which Windows must touch in order."""

    @gpufma.kernel
    def crowded(x):
        terms = [x * (k + 1.5) for k in range(300)]
        return gpufma.loop(2, lambda i, total: sum(terms, total), x)

    check(host, crowded, normal("f8", 100))


def test_no_code_calls_the_c_library(host, fmt, monkeypatch):
    """Every name that the assembly refers to is defined in it."""
    processor, modules = host._backend.compiler.processor, []
    monkeypatch.setattr(compiler, "Library", lambda m: modules.append(m) or jit.Library(m))
    place, x = on_host(LlvmBackend(processor)), np.array([1, np.inf], fmt.dtype)
    everything = gpufma.kernel(
        lambda x: gpufma.rint(gpufma.sqrt(gpufma.fma(x, x, x) / x)).astype("f2")
    )
    everything(x, device=place), gpufma.dot(x, x, device=place)
    assert len(modules) == 4
    for module in modules:
        parsed = jit.binding().parse_assembly(str(module))
        assembly = jit._machine(processor).emit_assembly(parsed)
        assert not re.search(
            r"\b_*(fmaf?|sqrtf?|rintf?|mem(cpy|set)|gnu_\w+|\w+[ht][fi]\w*[23])\b", assembly
        )


def views(x):
    """Of an array of shape (6, 70, 300)."""
    odd = np.frombuffer(b"0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    yield from (x, odd, x[::-1, 1:, ::-1], x[:, ::3, :3], x.transpose(2, 0, 1), x[:, :, 1:-1])
    yield from (np.broadcast_to(x[:, :1], x.shape), np.broadcast_to(x[..., :1], x.shape))
    yield from (x[0, 0, :1], x[0, 0, 0, ...], x.reshape(2, 3, 7, 10, 300)[:, ::2, 1:, ::4, :5])
    if x.dtype.name != "bfloat16":
        yield x.astype(x.dtype.newbyteorder())[:, :9]


def test_maps_take_any_layout(host, fmt):
    both = gpufma.kernel(lambda x, y, z: (gpufma.fma(x, y, z), x < y))
    x = normal(fmt.dtype, 6, 70, 300)
    for view, target in zip(views(x), views(x.copy())):
        other = normal(fmt.dtype, *view.shape, seed=1)
        expected = both(other, view, 0.5, device=ON_REFERENCE)
        assert_same_bits(both(other, view, 0.5, device=host), expected)
        if target.flags.writeable:
            out = target, np.empty(view.shape[::-1], bool).T
            assert_same_bits(both(other, view, 0.5, out=out, device=host), expected)


@pytest.mark.parametrize("name", ["float16", "float64"])
def test_reductions_take_any_layout(host, name):
    for view in views(normal(name, 6, 70, 300)):
        for axis in {None, *range(view.ndim), (0, -1) if view.ndim > 1 else None}:
            for reduction in (gpufma.sum, gpufma.min):
                check(host, reduction, view, axis=axis)
            check(host, gpufma.any, view > 3, axis=axis)


@pytest.fixture
def doubted(monkeypatch):
    """The number of sums that took the exact way, at each call."""
    counts, settle = [], reducing.CompiledDigits.settle

    def counting(digits, layout, arrays, chosen):
        counts.append(len(chosen))
        settle(digits, layout, arrays, chosen)

    monkeypatch.setattr(reducing.CompiledDigits, "settle", counting)
    return counts


@pytest.mark.parametrize("rounding", oracle.MODES)
def test_hard_sums_go_both_ways(host, fmt, rounding, doubted):
    for length in (3, 9, 200):
        rows = cases.sums(fmt, length, seed=5).view(fmt.dtype)
        for operands in [(rows,), (rows, np.ones_like(rows)), (rows, rows[::-1])]:
            reduction = gpufma.sum if len(operands) == 1 else gpufma.vecdot
            check(host, reduction, *operands, axis=1, rounding=rounding)
    doubted.clear()
    gpufma.sum(rows, axis=1, rounding=rounding, device=host)
    assert 0 < sum(doubted) < len(rows)


def test_hard_products_of_two_terms_are_an_fma(host, fmt):
    a, b, c = oracle.hard(fmt, 3000)
    for rounding in oracle.MODES:
        actual = gpufma.vecdot(a[:, None], b[:, None], add=c, rounding=rounding, device=host)
        assert_same_bits(actual, oracle.compute("fma", a, b, c, rounding=rounding))


def test_ordinary_sums_and_their_ties_are_not_in_doubt(host, fmt, doubted):
    x = normal(fmt.dtype, 3000, 3)
    for axis in (None, 0, 1):
        check(host, gpufma.sum, x, axis=axis)
        doubted.clear()
        gpufma.sum(x, axis=axis, device=host)
        assert doubted == []


@pytest.mark.parametrize("shape", [(40_000,), (3, 9000), (9000, 20)])
def test_long_rows_are_cut_into_tasks(host, shape, monkeypatch):
    for name in ("LEAST_TASK", "MOST_TASK"):
        monkeypatch.setattr(reducing, name, 1000)
    place, axis = on_host(host._backend), int(np.argmax(shape))  # a new one has prepared nothing
    x = np.ldexp(normal("f8", *shape), np.random.default_rng(0).integers(-300, 300, shape))
    cancelling = np.concatenate([x, x.take([0], axis) * 1e-200, -x], axis)
    for terms in (x, cancelling):
        check(place, gpufma.sum, terms, axis=axis)
        check(place, gpufma.max, terms, axis=axis)
        check(place, gpufma.vecdot, terms, terms, axis=axis, dtype=DoubleWord)


@pytest.mark.parametrize("shape", [(1, 5000), (11, 1500), (600, 3)])
def test_partial_sums_are_exact(host, fmt, shape):
    ordinary = normal(fmt.dtype, 2, *shape).view(fmt.bits)
    hard = np.resize(cases.sums(fmt, shape[1])[:96], ordinary.shape)
    for x in (ordinary, hard, ordinary & fmt.sign, ordinary & 0 | fmt.sign):
        for count in (1, 2):
            job = Sum(identity(*[fmt] * count), (tuple(range(count)),), (), FLOAT64, Rounding.UP)
            actual, expected = (
                b.partial_sums(job, list(x[:count]), 1) for b in (host._backend, REFERENCE)
            )
            for mode in Rounding:
                assert np.array_equal(
                    *(round_partial(p, FLOAT64, mode) for p in (actual, expected))
                )


def matrices_of(kind, fmt):
    a, b = normal(fmt.dtype, 2, 40, 90), normal(fmt.dtype, 90, 50, seed=1)
    random = np.random.default_rng(2)
    if kind == "integers":
        a, b = np.rint(a), np.rint(b)
    elif kind == "scaled":
        a, b = (
            x
            * np.ldexp(1.0, random.integers(fmt.least_exponent, fmt.bias - 3, shape)).astype(
                fmt.dtype
            )
            for x, shape in ((a, (40, 1)), (b, 50))
        )
    elif kind == "cancelling":
        a[..., 45:], b[45:-1] = a[..., :45], -b[:44]
        b[44] = b[-1] = b[-1] * fmt.dtype.type(2.0**-13)
    elif kind == "triangular":
        a, b = np.tril(a), np.tril(b)
        a[0, 1], a[0, 2], b[:, 3], b[:, 4] = 0.0, -0.0, -0.0, 0.0
    elif kind == "hard":
        a.flat[::97], b.flat[::301] = oracle.hard(fmt, 300)[0, :75], oracle.hard(fmt, 300)[1, :15]
    return a, b


@pytest.mark.parametrize(
    "kind", ["ordinary", "integers", "scaled", "cancelling", "triangular", "hard"]
)
def test_matrix_products(host, fmt, kind, monkeypatch):
    monkeypatch.setattr(matrices, "SIDE", 32)
    monkeypatch.setattr(matrices, "DEPTH", 64)
    a, b = matrices_of(kind, fmt)
    assert a.shape[1] * b.size >= 1 << 16
    product = gpufma.matmul(a, b, device=ON_REFERENCE)
    check(host, gpufma.matmul, a, b)
    check(host, gpufma.matmul, b.T, a[0].T, rounding="down")
    check(host, gpufma.matmul, a, b, add=gpufma.negative(product, device=host))


def test_blas_settles_nearly_all_of_an_ordinary_product(host, fmt, monkeypatch):
    left, run = [], reducing.CompiledFold.run
    a, b = normal(fmt.dtype, 2, 100, 100)
    gpufma.matmul(a, b, device=host)
    monkeypatch.setattr(
        reducing.CompiledFold, "run", lambda *args: left.append(args[-1]) or run(*args)
    )
    check(host, gpufma.matmul, a, b)
    assert sum(map(len, left)) < 100
