"""Seeded operands on which arithmetic goes wrong. Uniformly random ones find almost none of them.

Each generator returns three rows of bits: a, b and c of an fma. Other operations take fewer.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from gpufma.core.binary import BinaryFormat, Bits
from gpufma.core.scalars import round_ratio, units

Random = np.random.Generator


def _fractions(random: Random, fmt: BinaryFormat, count: int) -> Bits:
    """Random bits, few bits, and runs of ones."""
    bits = random.integers(fmt.min_normal, size=count)
    first, second = 1 << random.integers(fmt.precision, size=(2, count))
    styles = [
        bits,
        bits,
        bits & -first,
        first | second,
        first - second,
        first - 1,
        -first,
        bits & 3,
    ]
    return np.choose(random.integers(len(styles), size=count), styles) & (fmt.min_normal - 1)


def _build(
    random: Random, fmt: BinaryFormat, exponents: Bits, fractions: Bits | None = None
) -> Bits:
    """Numbers of any sign near 2**exponents; beyond the range, subnormal or of the top binade."""
    if fractions is None:
        fractions = _fractions(random, fmt, exponents.size).reshape(exponents.shape)
    field = np.minimum(exponents + fmt.bias, fmt.max_field - 1)
    significand = (fractions | fmt.min_normal) >> np.clip(1 - field, 0, fmt.fraction_bits)
    magnitude = significand + (np.maximum(field - 1, 0) << fmt.fraction_bits)
    negative = random.integers(2, size=exponents.shape)
    return magnitude.astype(fmt.bits) | negative.astype(fmt.bits) << fmt.width - 1


def _factors(random: Random, fmt: BinaryFormat, products: Bits, spread: int) -> Bits:
    """Two rows of exponents that add up to `products`."""
    first = products // 2 + random.integers(-spread, spread + 1, size=len(products))
    return np.stack([first, products - first])


def _aligned(random: Random, fmt: BinaryFormat, products: Bits, spread: int, reach: int) -> Bits:
    addends = products + random.integers(-2 * reach, reach + 1, size=len(products))
    return _build(random, fmt, np.vstack([_factors(random, fmt, products, spread), addends]))


def _cancelling(random: Random, fmt: BinaryFormat, products: Bits, spread: int, reach: int) -> Bits:
    """c is the rounded product negated, as in TwoProd, or a neighbour of that."""
    a, b = _build(random, fmt, _factors(random, fmt, products, spread))
    exact = (abs(units(x, fmt) * units(y, fmt)) for x, y in zip(a.tolist(), b.tolist()))
    product = [round_ratio(n, 1 << -2 * fmt.least_exponent, fmt)[0] for n in exact]
    step = random.choice([0, 0, 1, -1, 2], len(a))
    magnitude = np.clip(np.array(product, np.int64) + step, 0, fmt.infinity - 1)
    return np.stack([a, b, magnitude.astype(fmt.bits) | (~(a ^ b) & fmt.sign)])


def _tied_product(
    random: Random, fmt: BinaryFormat, products: Bits, spread: int, reach: int
) -> Bits:
    """a*b has one bit too many, or none; only a c far below it breaks the tie."""
    count = len(products)
    lengths = random.integers(2, fmt.precision, size=count)
    unused = fmt.precision - np.stack([lengths, fmt.precision + 1 - lengths])
    fractions = (random.integers(fmt.min_normal, size=(2, count)) >> unused | 1) << unused
    factors = _build(random, fmt, _factors(random, fmt, products, spread), fractions)
    return np.vstack(
        [factors, _build(random, fmt, products - random.integers(4 * reach, size=count))]
    )


def _nearly_tied_sum(
    random: Random, fmt: BinaryFormat, products: Bits, spread: int, reach: int
) -> Bits:
    """a*b is (1 + e)(1 - e) times half of c's last place, so a wider format takes it for a tie."""
    count = len(products)
    small = random.integers(1, 8, size=count) << random.integers(fmt.precision // 2 - 2, size=count)
    fractions = np.stack([small, fmt.min_normal - 2 * small])
    factors = _build(random, fmt, _factors(random, fmt, products - 1, spread), fractions)
    lowered = random.choice([0, 0, 0, 1, fmt.precision // 2], count)  # for subnormal addends
    return np.vstack([factors, _build(random, fmt, products + min(fmt.precision, reach) - lowered)])


def _close(random: Random, fmt: BinaryFormat, products: Bits, spread: int, reach: int) -> Bits:
    """a and b overlap, or are neighbours: the hard cases of sums and comparisons."""
    offsets = random.integers(-reach, reach + 1, size=(3, len(products)))
    rows = _build(random, fmt, products + offsets // 2)
    rows[1, ::2] = (rows[0] ^ (rows[2] & (fmt.sign | 1)))[::2]
    return rows


_FAMILIES: list[Callable[[Random, BinaryFormat, Bits, int, int], Bits]] = [
    _aligned,
    _cancelling,
    _tied_product,
    _nearly_tied_sum,
    _close,
]


def _families(random: Random, fmt: BinaryFormat, products: Bits, spread: int, reach: int) -> Bits:
    shares = np.array_split(products, len(_FAMILIES))
    return np.hstack(
        [make(random, fmt, share, spread, reach) for make, share in zip(_FAMILIES, shares)]
    )


def ordinary(fmt: BinaryFormat, count: int, seed: int = 0) -> Bits:
    """Ties and cancellation at magnitudes near 1, where no guard fires."""
    random = np.random.default_rng(seed)
    reach = min(fmt.precision + 2, fmt.bias // 5)
    return _families(random, fmt, random.integers(-1, 2, size=count), 1, reach)


def tiny(fmt: BinaryFormat, count: int, seed: int = 0) -> Bits:
    """Subnormal operands, products and results."""
    random = np.random.default_rng(seed)
    products = fmt.least_exponent + random.integers(-3, 3 * fmt.precision, size=count)
    return _families(random, fmt, products, fmt.bias // 2 + fmt.precision, fmt.precision + 2)


def huge(fmt: BinaryFormat, count: int, seed: int = 0) -> Bits:
    """Products and results on either side of overflow."""
    random = np.random.default_rng(seed)
    below = random.choice([-1, 0, 0, 1, fmt.precision, fmt.precision + 1], count)
    return _families(
        random, fmt, fmt.bias - below, fmt.bias // 4, min(fmt.precision + 2, fmt.bias // 5)
    )


def every_triple(fmt: BinaryFormat, magnitudes: list[int]) -> Bits:
    values = [sign | magnitude for magnitude in magnitudes for sign in (0, fmt.sign)]
    return np.array(list(itertools.product(values, repeat=3)), fmt.bits).T


def edges(fmt: BinaryFormat) -> Bits:
    small = [0, 1, fmt.min_normal - 1, fmt.min_normal, fmt.one - fmt.min_normal, fmt.one - 1]
    return every_triple(fmt, [*small, fmt.one, fmt.infinity - 1, fmt.infinity, fmt.infinity + 1])


def hard(fmt: BinaryFormat, count: int, seed: int = 0) -> Bits:
    """A shuffled mixture of all of the above, over the whole range."""
    random = np.random.default_rng(seed)
    share = count // 6 + 1
    anywhere = random.integers(fmt.least_exponent, fmt.bias, size=share)
    every_edge = edges(fmt)
    rows = [
        *(make(fmt, share, seed) for make in (ordinary, tiny, huge)),
        _families(random, fmt, anywhere, fmt.bias // 2, fmt.precision + 2),
        random.integers(1 << fmt.width, size=(3, share), dtype=fmt.bits),
        np.take(random.permutation(every_edge, axis=1), np.arange(share), axis=1, mode="wrap"),
    ]
    return np.ascontiguousarray(random.permutation(np.hstack(rows), axis=1)[:, :count])


def near_integers(fmt: BinaryFormat, count: int, seed: int = 0) -> Bits:
    """As `hard`, with half of the first row where a fraction and an integer part meet."""
    random, rows = np.random.default_rng(seed), hard(fmt, count, seed)
    rows[0, ::2] = _build(random, fmt, random.integers(-2, fmt.precision + 1, len(rows[0, ::2])))
    return rows


def integers(width: int, count: int, seed: int = 0) -> Bits:
    """Of any length and sign: near powers of two, near a float's ties, and as shift counts."""
    random, shape = np.random.default_rng(seed), (3, count)
    anything = random.integers(1 << width, size=shape, dtype=np.uint64)
    places = random.integers(width, size=shape, dtype=np.uint64)
    step = random.integers(-1, 2, size=shape).view(np.uint64)
    precision = random.choice(np.array([8, 11, 24, 53], np.uint64), shape)
    tie = (anything >> 64 - precision | 1 << precision - 1) << 1 | 1
    styles = [
        anything,
        anything >> places,
        (1 << places) + step,
        (1 << places) - (1 << places[::-1]),
        (tie << places % (64 - precision)) + step,
        places + 2 * step,
        (anything & 1) << width - 1,
        step,
    ]
    chosen = np.choose(random.integers(len(styles), size=shape), styles)
    return np.where(random.random(shape) < 0.25, -chosen, chosen).astype(f"u{width // 8}")


def below_powers_of_two(fmt: BinaryFormat, a: Bits, b: Bits) -> Bits:
    """Two rows of terms: the power of two in `a`, and an opposite one 30 to 61 binades below it.

    Their exact sums begin with a word or more of ones, wherever the words begin.
    """
    power = a & (fmt.sign | fmt.infinity)
    field = ((a & fmt.infinity) >> fmt.fraction_bits).astype(np.int64)
    lower = np.maximum(field - 30 - (b & 31).astype(np.int64), 0).astype(fmt.bits)
    fraction = np.where(lower > 0, b & (fmt.min_normal - 1), 1).astype(fmt.bits)
    return np.stack([power, ~a & fmt.sign | lower << fmt.fraction_bits | fraction])


SUM_FAMILY = 32


def sums(fmt: BinaryFormat, length: int, seed: int = 0) -> Bits:
    """Four families of `SUM_FAMILY` rows of `length` >= 3 terms, shuffled within each row.

    Sums lie just below a power of two or next to a tie; or their terms cancel, or are anything.
    """
    random = np.random.default_rng(seed)
    exponents = random.integers(-4, 5, size=(4, SUM_FAMILY, length))
    below, tied, cancelling, anything = rows = _build(random, fmt, exponents)
    # Terms cancel in pairs, after the three that matter.
    rows[..., 4::2] = rows[..., 3:-1:2] ^ fmt.sign
    rows[..., -1] *= length % 2 == 1
    below[:, :3] = 0
    # One for each place in a word.
    powers = _build(random, fmt, np.arange(SUM_FAMILY) - SUM_FAMILY // 2)
    below[:, :2] = below_powers_of_two(fmt, powers, random.permutation(powers | 7)).T
    halves = exponents[1, :, 0] - fmt.precision
    tied[:, 1] = _build(random, fmt, halves, np.zeros_like(halves))
    tied[:, 2] = _build(random, fmt, halves - random.integers(1, 90, SUM_FAMILY))
    tied[::3, 2] &= fmt.sign
    cancelling[::4] &= fmt.sign
    cancelling[::8] = fmt.sign
    anything[:, :3] = hard(fmt, SUM_FAMILY, seed).T
    return random.permuted(rows.reshape(-1, length), axis=1)
