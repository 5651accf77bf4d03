"""The elementwise functions, declared for editors. `python -m tools.records` writes this file."""

from typing import Never

from gpufma.array.elementwise import public
from gpufma.array.hints import Binary, RoundingName, Ternary, TwoResults, Unary

abs: Unary[Never] = public("abs")
add: Binary[RoundingName] = public("add")
ceil: Unary[Never] = public("ceil")
copysign: Binary[Never] = public("copysign")
divide: Binary[RoundingName] = public("divide")
equal: Binary[Never] = public("equal")
fast_two_sum: TwoResults[Never] = public("fast_two_sum")
floor: Unary[Never] = public("floor")
fma: Ternary[RoundingName] = public("fma")
fma_relu: Ternary[RoundingName] = public("fma_relu")
fmax: Binary[Never] = public("fmax")
fmin: Binary[Never] = public("fmin")
greater: Binary[Never] = public("greater")
greater_equal: Binary[Never] = public("greater_equal")
isfinite: Unary[Never] = public("isfinite")
isnan: Unary[Never] = public("isnan")
less: Binary[Never] = public("less")
less_equal: Binary[Never] = public("less_equal")
multiply: Binary[RoundingName] = public("multiply")
negative: Unary[Never] = public("negative")
not_equal: Binary[Never] = public("not_equal")
rint: Unary[Never] = public("rint")
sqrt: Unary[RoundingName] = public("sqrt")
subtract: Binary[RoundingName] = public("subtract")
trunc: Unary[Never] = public("trunc")
two_prod: TwoResults[Never] = public("two_prod")
two_sum: TwoResults[Never] = public("two_sum")
where: Ternary[Never] = public("where")
