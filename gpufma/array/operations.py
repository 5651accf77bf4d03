"""The elementwise functions, declared for editors. `python -m tools.records` writes this file."""

from typing import Never

from gpufma.array.elementwise import public
from gpufma.array.hints import (
    Binary,
    OfOneArray,
    RoundingName,
    Ternary,
    TwoResults,
    Unary,
    UnaryWithTwoResults,
)

abs: Unary[Never] = public("abs")
add: Binary[RoundingName] = public("add")
ceil: Unary[Never] = public("ceil")
clip: OfOneArray[...] = public("clip")
copysign: Binary[Never] = public("copysign")
divide: Binary[RoundingName] = public("divide")
equal: Binary[Never] = public("equal")
fast_two_sum: TwoResults[Never] = public("fast_two_sum")
floor: Unary[Never] = public("floor")
fma: Ternary[RoundingName] = public("fma")
fma_relu: Ternary[RoundingName] = public("fma_relu")
fmax: Binary[Never] = public("fmax")
fmin: Binary[Never] = public("fmin")
frexp: UnaryWithTwoResults[Never] = public("frexp")
greater: Binary[Never] = public("greater")
greater_equal: Binary[Never] = public("greater_equal")
isfinite: Unary[Never] = public("isfinite")
isinf: Unary[Never] = public("isinf")
isnan: Unary[Never] = public("isnan")
ldexp: Binary[RoundingName] = public("ldexp")
less: Binary[Never] = public("less")
less_equal: Binary[Never] = public("less_equal")
maximum: Binary[Never] = public("maximum")
minimum: Binary[Never] = public("minimum")
multiply: Binary[RoundingName] = public("multiply")
negative: Unary[Never] = public("negative")
nextafter: Binary[Never] = public("nextafter")
not_equal: Binary[Never] = public("not_equal")
rint: Unary[Never] = public("rint")
sign: Unary[Never] = public("sign")
signbit: Unary[Never] = public("signbit")
sqrt: Unary[RoundingName] = public("sqrt")
square: Unary[RoundingName] = public("square")
subtract: Binary[RoundingName] = public("subtract")
trunc: Unary[Never] = public("trunc")
two_prod: TwoResults[Never] = public("two_prod")
two_sum: TwoResults[Never] = public("two_sum")
where: Ternary[Never] = public("where")
