"""The same arithmetic in parallel Numba, with an fma intrinsic."""

import numpy as np
from numba import njit, prange
from numba.extending import intrinsic


@intrinsic
def fma(typing_context, a, b, c):
    return a(a, a, a), lambda context, builder, signature, operands: builder.fma(*operands)


@njit(parallel=True)
def _fma_into(out, a, b, c):
    for i in prange(len(out)):
        out[i] = fma(a[i], b[i], c[i])


def fma_of_arrays(a, b, c):
    _fma_into(out := np.empty_like(a), a, b, c)
    return out


def elementwise(function):
    """NumPy allocates the result, since Numba's own arrays get no huge pages."""
    of_one = njit(function, inline="always")

    @njit(parallel=True)
    def into(out, x):
        for i in prange(len(out)):
            out[i] = of_one(x[i])

    def of_array(x):
        into(out := np.empty_like(x), x)
        return out

    return of_array


def horner(coefficients):
    """The coefficients are constants, so that LLVM unrolls and vectorises the loop."""

    def of_one(x):
        total = coefficients[0]
        for k in range(1, len(coefficients)):
            total = fma(total, x, coefficients[k])
        return total

    return elementwise(of_one)


def polyval(coefficients):
    def of_one(x):
        value, correction = coefficients[0], x - x
        for k in range(1, len(coefficients)):
            product = value * x
            product_error, value = fma(value, x, -product), product + coefficients[k]
            part = value - product
            sum_error = (product - (value - part)) + (coefficients[k] - part)
            correction = fma(correction, x, product_error + sum_error)
        return value + correction

    return elementwise(of_one)


@njit(parallel=True)
def accelerations(x, y, z, mass, softening):
    found = np.empty((3, len(x)))
    for i in prange(len(x)):
        along_x = along_y = along_z = 0.0
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            square = dx * dx + dy * dy + dz * dz + softening
            strength = mass[j] / (square * np.sqrt(square))
            along_x += dx * strength
            along_y += dy * strength
            along_z += dz * strength
        found[0, i], found[1, i], found[2, i] = along_x, along_y, along_z
    return found


@njit(parallel=True)
def mandelbrot(real, imaginary, depth):
    counts = np.empty((len(imaginary), len(real)), np.int32)
    for row in prange(len(imaginary)):
        for column in range(len(real)):
            x, y, count = real[column], imaginary[row], 0
            while count < depth and x * x + y * y <= 4:
                x, y, count = x * x - y * y + real[column], 2 * x * y + imaginary[row], count + 1
            counts[row, column] = count
    return counts
