"""Nothing that a shader compiler likes to do may change a bit."""

import random

import numpy as np
import oracle
import pytest

import gpufma
from gpufma import fma, kernel
from gpufma.core.types import FLOAT32, FLOAT64, format_of
from gpufma.testing import assert_same_bits
from tools.platforms import faults


class Mpfr:
    """gpufma's operations on NumPy arrays, by MPFR and by definition."""

    def __getattr__(self, op):
        def apply(*operands, rounding="nearest_even"):
            dtypes = [x.dtype for x in operands if not isinstance(x, float)]
            dtype = max(dtypes, key=lambda d: d.itemsize)
            if len(set(dtypes)) > 1 and dtype.itemsize == 2:
                dtype = np.dtype("f4")
            with np.errstate(invalid="ignore"):
                return oracle.compute(
                    op, *(np.asarray(x).astype(dtype) for x in operands), rounding=rounding
                )

        return apply

    def astype(self, x, dtype, rounding="nearest_even"):
        return oracle.compute("astype", x, rounding=rounding, fmt=format_of(dtype))

    def negative(self, x):
        fmt = format_of(x.dtype)
        return (x.view(fmt.bits) ^ fmt.sign).view(x.dtype)

    def less(self, x, y):
        return oracle.doubles(x) < oracle.doubles(y)

    def copysign(self, x, y):
        return np.where(np.signbit(x) != np.signbit(y), self.negative(x), x)

    where = staticmethod(np.where)


def check(formula, places, operands):
    """`formula(m, *operands)` writes its operations as `m.add(...)`."""
    expected = formula(Mpfr(), *operands)
    fused = kernel(lambda *x: formula(gpufma, *x))
    for place in places:
        assert_same_bits(fused(*operands, device=place), expected)


def lanes(fmt, count=1500):
    """Each case in every lane of a packet, then cases side by side."""
    cases = oracle.hard(fmt, count)
    return np.hstack([np.repeat(cases[:, : count // 4], 8, axis=1), cases])


def test_error_terms_survive(variants, fmt):
    def formula(m, a, b, c):
        product = m.multiply(a, b)
        error = m.subtract(b, m.subtract(m.add(a, b), a))
        return m.fma(a, b, m.negative(product)), m.add(product, c), error

    check(formula, variants(fmt), lanes(fmt))


def test_identities_are_not_folded_on_special_values(variants, fmt):
    def formula(m, x):
        return (
            m.subtract(x, x),
            m.multiply(x, 0.0),
            m.add(x, 0.0),
            m.add(x, m.negative(x)),
            m.multiply(x, 1.0),
        )

    check(
        formula, variants(fmt), [np.repeat(np.unique(oracle.cases.edges(fmt)), 8).view(fmt.dtype)]
    )


@pytest.mark.parametrize("rounding", ["nearest_even", "down"])
def test_constant_zeros_keep_their_barriers(variants, fmt, rounding):
    """The self-check must not be needed for this: a `where` further on could hide it from that."""

    def formula(m, x, y):
        triples = [t for zero in (0.0, -0.0) for t in ((zero, x, y), (x, zero, y), (x, y, zero))]
        return tuple(m.fma(*triple, rounding=rounding) for triple in triples)

    operands = oracle.cases.every_triple(fmt, [0, fmt.one, fmt.infinity])[:2]
    with faults.noted() as given_up:
        check(formula, variants(fmt), np.repeat(operands, 8, axis=1).view(fmt.dtype))
    assert given_up == []


def test_constant_operands_stay_fused(variants, fmt):
    epsilon = 2.0 ** -(fmt.precision // 2 + 1)
    factor, addend = np.array([1 + epsilon, -1 - 2 * epsilon]).astype(fmt.dtype)
    for place in variants(fmt):
        result = kernel(lambda x: fma(factor, factor, addend))(np.zeros(3, fmt.dtype), device=place)
        assert_same_bits(result, np.full(3, epsilon**2, fmt.dtype))


def test_lookalikes_are_not_merged(variants):
    def formula(m, a, b):
        sums = m.add(a, b, rounding="up"), m.add(a, b, rounding="down"), m.add(a, b)
        return (
            m.subtract(sums[0], sums[1]),
            m.subtract(sums[2], m.subtract(a, b)),
            m.add(a, 0.0),
            m.add(a, -0.0),
        )

    check(formula, variants(FLOAT32), lanes(FLOAT32)[:2])


def test_casts_are_not_folded(variants):
    def formula(m, a, b):
        narrow = m.astype(m.multiply(a, b), "f4")
        return m.subtract(m.multiply(a, b), m.astype(narrow, "f8")), m.add(
            m.astype(narrow, "f2"), narrow
        )

    check(formula, variants(FLOAT64), lanes(FLOAT64)[:2])


def test_an_underflow_on_the_way(variants, fmt):
    half = (1 - fmt.bias) // 2 - 1
    operands = np.array([[1.5 * 2.0**half] * 8, [2.0**half] * 8, [2.0**fmt.bias] * 8]).astype(
        fmt.dtype
    )
    for place in variants(fmt):
        result = kernel(lambda a, b, c: a * b * c)(*operands, device=place)
        assert_same_bits(result, np.full(8, 1.5 * 2.0 ** (2 * half + fmt.bias), fmt.dtype))


def random_formula(seed, length):
    def formula(m, *operands):
        choose = random.Random(seed)
        values = list(operands)
        for _ in range(length):
            op = choose.choice(
                ["fma"] * 3
                + ["add", "subtract", "multiply"] * 2
                + ["divide", "sqrt", "astype", "negative", "copysign", "where"]
            )
            x, y, z = values[-1], choose.choice(values), choose.choice(operands)
            if op in oracle.ARITY:
                y = choose.choice([y, y, y, choose.choice([0.0, -0.0, 1.0, -1.5, 2.0])])
                mode = choose.choice(["nearest_even"] * 9 + oracle.MODES)
                chosen = [x, y, z][: oracle.ARITY[op]]
                choose.shuffle(chosen)
                result = getattr(m, op)(*chosen, rounding=mode)
            elif op == "astype":
                result = m.astype(
                    m.astype(x, choose.choice(oracle.ALL_FORMATS).dtype),
                    x.dtype,
                    rounding=choose.choice(oracle.MODES),
                )
            elif op == "where":
                result = m.where(m.less(y, z), x, y)
            else:
                result = m.negative(x) if op == "negative" else m.copysign(x, y)
            # Now and then a NaN is replaced, so that the rest of the graph still has work to do.
            values.append(
                m.where(m.less(result, np.inf), result, z) if choose.random() < 0.2 else result
            )
        return values[-1], values[len(values) // 2]

    return formula


@pytest.mark.parametrize(("seed", "length"), [(0, 4), (1, 6), (2, 9), (3, 20), (4, 70)])
def test_random_graphs(variants, fmt, seed, length):
    operands = np.hstack([oracle.cases.ordinary(fmt, 200).view(fmt.dtype), lanes(fmt, 300)])
    check(random_formula(f"{seed} {fmt}", length), variants(fmt), operands)


def test_a_long_chain_of_ties(variants, fmt):
    """Long enough for lavapipe 22.3 to compile uniforms in, which must not undo the barriers."""

    def formula(m, x):
        total = x
        for k in range(17):
            total = m.fma(total, x, (-1) ** k / (k + 1.5))
        return total

    x = (np.arange(8, 72) / 4).astype(fmt.dtype)
    check(formula, variants(fmt), [x])
    for place in variants(fmt):
        if place.variant in ("native", "widened"):  # and not only thanks to the self-check
            name = f"{fmt.suffix}_{place.variant}_fma"
            assert name in kernel(lambda x: formula(gpufma, x)).wgsl(x, device=place)
