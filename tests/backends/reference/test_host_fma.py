"""The host with and without the processor's fused instruction."""

import numpy as np
import oracle
import pytest
from support import ROOT, run_python

import gpufma
from gpufma.backends.reference.floats import fused
from gpufma.core.types import FLOAT32, FLOAT64
from gpufma.testing import assert_same_bits

wide_formats = pytest.mark.parametrize("fmt", [FLOAT32, FLOAT64], ids=str)
EXTENSIONS = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])


def check_fma_and_dot(fmt):
    for rounding in ("nearest_even", "up"):
        actual = gpufma.fma(*oracle.hard(fmt), rounding=rounding, device="host")
        assert_same_bits(actual, oracle.expected("fma", fmt, rounding))
    a, b, c = oracle.cases.ordinary(fmt, 500).view(fmt.dtype)
    actual = gpufma.vecdot(a[:, None], b[:, None], add=c, device="host")
    assert_same_bits(actual, oracle.compute("fma", a, b, c))


@wide_formats
def test_a_processor_with_fma_is_used(fmt):
    if not {"FMA3", "X86_V3"} & set(EXTENSIONS):
        pytest.skip("NumPy is not on record as fusing on this processor")
    assert fused.multiplier(fmt) is not None


@wide_formats
def test_every_short_length_and_each_scalar_position(fmt):
    operands, expected = oracle.hard(fmt), oracle.expected("fma", fmt, "nearest_even")
    for length in range(1, 70):
        part = slice(70 * length, 71 * length)
        assert_same_bits(gpufma.fma(*operands[:, part], device="host"), expected[part])
    for scalars in np.ndindex(2, 2, 2):
        mixed = [x[5] if scalar else x[:99] for x, scalar in zip(operands, scalars)]
        assert_same_bits(gpufma.fma(*mixed, device="host"), oracle.compute("fma", *mixed))


def test_a_numpy_that_does_not_fuse():
    if "X86_V3" not in EXTENSIONS:
        pytest.skip("turns NumPy's x86-64-v3 loops off")
    code = f"""
        import sys
        sys.path += {[str(ROOT / "tests"), str(ROOT / "tests/backends/reference")]!r}
        import test_host_fma as tests
        for fmt in (tests.FLOAT32, tests.FLOAT64):
            tests.check_fma_and_dot(fmt)
            print(tests.fused.multiplier(fmt))
    """
    assert run_python(code, NPY_DISABLE_CPU_FEATURES=" ".join(EXTENSIONS)) == "None\nNone"


@wide_formats
def test_a_numpy_that_stops_fusing_after_the_probe(fmt, monkeypatch):
    def unfused(left, right, out):
        out.real = left.real * right.real - left.imag * right.imag

    fused.multiplier(fmt)
    monkeypatch.setattr(fused, "_multiply", unfused)
    check_fma_and_dot(fmt)
