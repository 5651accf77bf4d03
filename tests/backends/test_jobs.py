"""Reductions apply their program to each element, on every back end."""

import numpy as np
import oracle
import pytest
from support import normal

import gpufma
from gpufma.backends import protocol
from gpufma.core.rounding import Rounding
from gpufma.ir.jobs import Aggregate, Sum
from gpufma.ir.tracing import trace_function
from gpufma.testing import assert_same_bits


def reduced(device, job, *operands):
    result = np.empty(len(operands[0]), job.result.bits)
    views = [x.view(element.bits) for x, element in zip(operands, job.operands)]
    protocol.run(device._backend, job, views, [result])
    return result.view(job.result.dtype)


@pytest.mark.parametrize("length", [5, 3001])
def test_a_sum_of_computed_factors(device, fmt, length):
    x, y = normal(fmt.dtype, 2, 3, length)
    program = trace_function(lambda x, y: (x - y, abs(y)), [fmt, fmt]).program
    job = Sum(program, ((0, 1),), (), fmt, Rounding.UP)
    factors = zip(oracle.compute("subtract", x, y), np.abs(y))
    exact = [np.dot(*map(oracle.fractions, row)) for row in factors]
    assert_same_bits(reduced(device, job, x, y), oracle.rounded(exact, fmt, "up"))


@pytest.mark.parametrize("how", ["max", "min"])
def test_an_aggregate_of_computed_values(device, fmt, how):
    x = normal(fmt.dtype, 3, 1001)
    job = Aggregate(trace_function(lambda x: gpufma.sqrt(abs(x)), [fmt]).program, how)
    roots = oracle.compute("sqrt", np.abs(x))
    assert_same_bits(reduced(device, job, x), getattr(roots, how)(1))
