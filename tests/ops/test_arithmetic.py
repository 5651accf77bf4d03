"""Every rounded operation against MPFR, in every variant, format and mode."""

import functools
import json

import numpy as np
import oracle
import pytest
from support import ROOT, float_mode, linux_only, run_python

import gpufma
from gpufma.core.types import FORMATS
from gpufma.testing import assert_same_bits

VECTORS = ROOT.parent / "shared" / "vectors"
outside_vectors = pytest.mark.skipif(not VECTORS.is_dir(), reason="no ../shared/vectors")


def alone_in_a_packet(array):
    """A guard speaks for a whole packet, so a neighbour could hide that one is missing."""
    return np.repeat(array, 16 // array.itemsize, axis=-1)


def check(places, op, operands, expected, rounding="nearest_even"):
    for place in places:
        spread = alone_in_a_packet if place.kind != "host" else np.asarray
        actual = getattr(gpufma, op)(*spread(operands), rounding=rounding, device=place)
        assert_same_bits(actual, spread(expected))


@pytest.mark.parametrize("op", oracle.ARITY)
def test_hard_cases(variants, fmt, op):
    places = variants(fmt)
    if op in ("divide", "sqrt"):  # the same shader in every variant
        places = places[-1:]
    for rounding in oracle.MODES:
        operands = oracle.hard(fmt)[: oracle.ARITY[op]]
        check(places, op, operands, oracle.expected(op, fmt, rounding), rounding)


@functools.cache
def in_every_low_binade(fmt):
    """Products from below the subnormals to far above, where scaling changes its method. Addends
    are subnormal, or cancel the product but for its last bits or a subnormal.
    """
    ulp, p = 2.0 ** (1 - fmt.precision), fmt.precision
    significands = [1, 1 + ulp, 1.5 + ulp, 2 - ulp]
    grid = np.meshgrid(np.arange(-2, 4 * p + 8), [0, -p, p + 2], significands, significands[:3])
    height, lift, x, y = (axis.ravel() for axis in grid)
    with np.errstate(all="ignore"):
        a = np.ldexp(x, height + fmt.least_exponent - lift).astype(fmt.dtype).view(fmt.bits)
    b = np.ldexp(y, lift).astype(fmt.dtype).view(fmt.bits)
    opposite = oracle.compute("multiply", a.view(fmt.dtype), b.view(fmt.dtype)).view(fmt.bits)
    opposite = opposite ^ fmt.sign
    largest = fmt.min_normal - 1
    addends = [opposite, opposite + 1, (opposite - 1) | fmt.sign, 0, 1, largest, largest | fmt.sign]
    return np.hstack([[a, b, np.full_like(a, c)] for c in addends])


@pytest.mark.parametrize("op", ["fma", "subtract", "multiply"])
def test_around_the_subnormals_and_beside_them(variants, fmt, op):
    """A subnormal sends its whole packet to the careful code, so that must take every input."""
    rows = np.hstack([in_every_low_binade(fmt), oracle.cases.hard(fmt, 6000, seed=1)])
    operands = np.insert(rows, np.arange(0, rows.shape[1], 3), 1, axis=1).view(fmt.dtype)
    operands = operands[::2] if op == "subtract" else operands[: oracle.ARITY[op]]
    expected = oracle.compute(op, *operands)
    for place in variants(fmt):
        assert_same_bits(getattr(gpufma, op)(*operands, device=place), expected)


def test_bfloat16_products_beyond_the_range_of_float32(variants):
    fmt = FORMATS["bfloat16"]
    rows = [make(fmt, 5000, seed=2) for make in (oracle.cases.huge, oracle.cases.tiny)]
    rows.append(oracle.cases.every_triple(fmt, [0, 1, 0x5F80, 0x5FC0, 0x6000, 0x7F7F, 0x7F80]))
    operands = np.hstack(rows).view(fmt.dtype)
    for rounding in oracle.MODES:
        expected = oracle.compute("fma", *operands, rounding=rounding)
        check(variants(fmt), "fma", operands, expected, rounding)


def test_hard_cases_are_hard(fmt):
    """Rounding the product first, or rounding through a wider format, must often be caught."""
    a, b, c = oracle.hard(fmt)
    right = oracle.expected("fma", fmt, "nearest_even").view(fmt.bits)
    unfused = oracle.compute("add", oracle.compute("multiply", a, b), c)
    assert np.mean(unfused.view(fmt.bits) != right) > 0.1
    if fmt.width < 64:
        wide = oracle.compute(
            "fma", a, b, c, fmt=FORMATS["float32" if fmt.width == 16 else "float64"]
        )
        assert np.sum(oracle.compute("astype", wide, fmt=fmt).view(fmt.bits) != right) > 50
    magnitude = right & fmt.magnitude
    assert np.sum((magnitude > 0) & (magnitude < fmt.min_normal)) > 500


def test_astype(device, fmt):
    for target in FORMATS.values():
        # The values of a narrower format, and their neighbours' midpoints, are the hard ones.
        near = oracle.compute("astype", oracle.hard(target, 3000)[0], fmt=fmt).view(fmt.bits)
        half = 1 << max(fmt.precision - target.precision - 1, 0)
        x = np.hstack(
            [
                oracle.hard(fmt, 3000)[0].view(fmt.bits),
                *(near + k for k in (0, half - 1, half, half + 1)),
            ]
        )
        for rounding in oracle.MODES:
            actual = gpufma.astype(
                x.view(fmt.dtype), target.dtype, rounding=rounding, device=device
            )
            assert_same_bits(
                actual, oracle.compute("astype", x.view(fmt.dtype), rounding=rounding, fmt=target)
            )


def test_float16_is_not_rounded_twice_through_float32(device):
    just_above_a_tie = np.array([1 + 2.0**-11 + 2.0**-30])
    assert gpufma.astype(just_above_a_tie, np.float16, device=device) == 1 + 2.0**-10


def rows_of(path, fmt):
    rows = [row for row in json.loads(path.read_text()) if row["dtype"] == fmt.name]
    columns = [[int(row[key], 16) for row in rows] for key in ("a", "b", "c", "expected")]
    return np.array(columns, fmt.bits).view(fmt.dtype)


def test_faults_reported_in_other_implementations(variants, fmt):
    rows = rows_of(ROOT / "tests/reported.json", fmt)
    check(variants(fmt), "fma", rows[:3], rows[3])


@outside_vectors
def test_outside_vectors(variants, fmt):
    rows = rows_of(VECTORS / "libm-suites.json", fmt)
    check(variants(fmt), "fma", rows[:3], rows[3])
    with np.load(VECTORS / f"{fmt.name}.npz") as vectors:
        for op in oracle.ARITY:
            operands = vectors[f"{op}.operands"].view(fmt.dtype)
            for rounding in oracle.MODES:
                places = variants(fmt)[-1:] if op in ("divide", "sqrt") else variants(fmt)
                check(places, op, operands, vectors[f"{op}.{rounding}"].view(fmt.dtype), rounding)


@pytest.mark.parametrize("mode", [{"flush": True}, {"flush": False, "upward": True}], ids=str)
def test_whatever_the_threads_mode(device, fmt, mode):
    operands = np.tile(oracle.hard(fmt), 5)  # enough for several threads
    ops = oracle.ARITY if device.kind == "host" else ["fma"]
    expected = {
        (op, r): np.tile(oracle.expected(op, fmt, r), 5)
        for op in ops
        for r in ("nearest_even", "down")
    }
    smallest = 2.0**fmt.least_exponent
    with float_mode(**mode):
        actual = {
            (op, r): getattr(gpufma, op)(*operands[: oracle.ARITY[op]], rounding=r, device=device)
            for op, r in expected
        }
        tiny = gpufma.fma(np.ones(1, fmt.dtype), 0.0, smallest, device=device)
    for key, result in actual.items():
        assert_same_bits(result, expected[key])
    assert tiny.view(fmt.bits) == 1


@linux_only
def test_an_adapter_that_is_opened_in_another_mode(gpufma_device):
    code = f"""
        import sys
        sys.path.append({str(ROOT / "tests")!r})
        import oracle, support
        with support.float_mode(upward=True):
            gpufma.get_device().synchronize()
        fmt = oracle.FORMATS["float32"]
        expected = oracle.expected("fma", fmt, "nearest_even")
        print(gpufma.fma(*oracle.hard(fmt)).tobytes() == expected.tobytes())
    """
    with float_mode(flush=False):  # skips where the mode cannot be set
        assert run_python(code, gpufma_device) == "True"


def test_the_flush_mode_really_flushes():
    tiny = np.array([1], np.uint32).view(np.float32)
    with float_mode():
        doubled = tiny + tiny
    assert doubled.view(np.uint32) == 0


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_square_root_and_reciprocal(device, name):
    x = np.arange(1 << 16, dtype=np.uint16).view(name)
    assert_same_bits(gpufma.sqrt(x, device=device), oracle.compute("sqrt", x))
    assert_same_bits(
        gpufma.divide(1, x, device=device), oracle.compute("divide", np.ones(1, name), x)
    )


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_quotients_and_roots_next_to_exact_ones(device, name):
    fmt, random = FORMATS[name], np.random.default_rng(2)
    q, d = random.integers(1, 1 << fmt.precision // 2, (2, 3000)).astype(name)
    q[::2], d[::2] = 1 + random.random((2, 1500))
    for op, exact, rest in [("divide", q * d, [np.tile(d, 3)]), ("sqrt", q * q, [])]:
        x = np.hstack([np.nextafter(exact, 0), exact, np.nextafter(exact, np.inf)])
        for rounding in oracle.MODES:
            actual = getattr(gpufma, op)(x, *rest, rounding=rounding, device=device)
            assert_same_bits(actual, oracle.compute(op, x, *rest, rounding=rounding))
