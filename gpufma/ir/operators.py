"""Python's operators and NumPy's ufuncs, for every kind of value that gpufma has."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self, TypeVar

import numpy as np

from gpufma.core.plugins import NUMPY_FUNCTIONS
from gpufma.ops import BY_UFUNC, arithmetic, comparisons, division, integers, logic, signs
from gpufma.ops.record import Operation

Own = TypeVar("Own", bound="Operators")
Mutable = TypeVar("Mutable", bound="InPlace")

# These methods of ufuncs are NumPy's functions, but for the default axis.
_FUNCTIONS_OF_METHODS: Mapping[tuple[np.ufunc, str], Callable[..., object]] = {
    (np.add, "reduce"): np.sum,
    (np.add, "accumulate"): np.cumsum,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.logical_or, "reduce"): np.any,
    (np.logical_and, "reduce"): np.all,
}


def _unary(op: Operation) -> Callable[[Own], Own]:
    return lambda self: self._operate(op, (self,))


def _binary(op: Operation) -> Callable[[Own, object], Own]:
    return lambda self, other: self._operate(op, (self, other))


def _reflected(op: Operation) -> Callable[[Own, object], Own]:
    return lambda self, other: self._operate(op, (other, self))


def _comparison(op: Operation) -> Callable[[Operators, object], Any]:
    """Its result is a mask, which for a double word is of the kind of the words."""
    return _binary(op)


def _in_place(op: Operation) -> Callable[[Mutable, object], Mutable]:
    return lambda self, other: self._operate(
        op, (self, other), self if self._is_mutable() else None
    )


def unsupported(name: str) -> TypeError:
    return TypeError(
        f"gpufma has no exact {name}; write it with gpufma's operations (+ - * /, fma, sqrt, "
        "where, fmin, floor, polyval and so on), or apply it to np.asarray(x) outside any kernel"
    )


def _require_square(exponent: object) -> None:
    if type(exponent) not in (int, float) or exponent != 2:
        raise TypeError("only x**2 rounds once; write other powers as x * x * x or gpufma.sqrt(x)")


def _is_mask(x: object) -> bool:
    return type(x) is bool or getattr(x, "dtype", None) == np.dtype(bool)


class Operators:
    __slots__ = ()
    __pandas_priority__ = 5000  # above a DataFrame's, so that pandas hands operators to us

    def _operate(self, op: Operation, operands: Sequence[object], out: object = None) -> Any:
        raise NotImplementedError

    def _contract(self, name: str, x: object, y: object) -> Any:
        """`name` is "matmul" or "vecdot"."""
        raise NotImplementedError

    __add__ = _binary(arithmetic.ADD)
    __radd__ = _reflected(arithmetic.ADD)
    __sub__ = _binary(arithmetic.SUBTRACT)
    __rsub__ = _reflected(arithmetic.SUBTRACT)
    __mul__ = _binary(arithmetic.MULTIPLY)
    __rmul__ = _reflected(arithmetic.MULTIPLY)
    __truediv__ = _binary(arithmetic.DIVIDE)
    __rtruediv__ = _reflected(arithmetic.DIVIDE)
    __floordiv__ = _binary(division.FLOOR_DIVIDE)
    __rfloordiv__ = _reflected(division.FLOOR_DIVIDE)
    __mod__ = _binary(division.REMAINDER)
    __rmod__ = _reflected(division.REMAINDER)
    __lshift__ = _binary(integers.LEFT_SHIFT)
    __rlshift__ = _reflected(integers.LEFT_SHIFT)
    __rshift__ = _binary(integers.RIGHT_SHIFT)
    __rrshift__ = _reflected(integers.RIGHT_SHIFT)
    __and__ = __rand__ = _binary(logic.AND)
    __or__ = __ror__ = _binary(logic.OR)
    __xor__ = __rxor__ = _binary(logic.XOR)
    __invert__ = _unary(logic.NOT)
    __neg__ = _unary(signs.NEGATIVE)
    __pos__ = _unary(signs.POSITIVE)
    __abs__ = _unary(signs.ABS)
    __lt__ = _comparison(comparisons.LESS)
    __le__ = _comparison(comparisons.LESS_EQUAL)
    __gt__ = _comparison(comparisons.GREATER)
    __ge__ = _comparison(comparisons.GREATER_EQUAL)
    __eq__ = _comparison(comparisons.EQUAL)
    __ne__ = _comparison(comparisons.NOT_EQUAL)

    def __divmod__(self, other: object) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple[Self, Self]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __matmul__(self, other: object) -> Self:
        return self._contract("matmul", self, other)

    def __rmatmul__(self, other: object) -> Self:
        return self._contract("matmul", other, self)

    def __pow__(self, exponent: object) -> Self:
        _require_square(exponent)
        return self * self

    def __rpow__(self, base: object) -> NoReturn:
        raise unsupported("power")

    def __array_ufunc__(
        self,
        ufunc: np.ufunc,
        method: str,
        *operands: object,
        out: Sequence[object] = (None,),
        **options: object,
    ) -> object:
        if function := _FUNCTIONS_OF_METHODS.get((ufunc, method)):
            options = {"axis": 0, "out": out[0], **options}
            return self.__array_function__(function, (), operands, options)
        name, contracts = ufunc.__name__, ufunc in (np.matmul, np.vecdot)
        if not (name in BY_UFUNC or contracts) or method != "__call__":
            raise unsupported(f"np.{name}" + f".{method}" * (method != "__call__"))
        if options or (contracts and out[0] is not None):
            raise TypeError(f"gpufma does not take {', '.join(options) or 'out'}= in np.{name}")
        if contracts:
            return self._contract(name, *operands)
        if name.startswith("logical_"):  # their operations would take integers bit by bit
            operands = tuple(x if _is_mask(x) else operator.ne(x, 0) for x in operands)
        return self._operate(BY_UFUNC[name], operands, out[0] if len(out) == 1 else out)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object],
        options: Mapping[str, object],
    ) -> object:
        return NUMPY_FUNCTIONS.loaded.dispatch(function, args, options)


class InPlace(Operators):
    """Adds the in-place operators. On an immutable value they give a new one, as for a float."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _is_mutable(self) -> bool:
        raise NotImplementedError

    __iadd__ = _in_place(arithmetic.ADD)
    __isub__ = _in_place(arithmetic.SUBTRACT)
    __imul__ = _in_place(arithmetic.MULTIPLY)
    __itruediv__ = _in_place(arithmetic.DIVIDE)
    __ifloordiv__ = _in_place(division.FLOOR_DIVIDE)
    __imod__ = _in_place(division.REMAINDER)
    __ilshift__ = _in_place(integers.LEFT_SHIFT)
    __irshift__ = _in_place(integers.RIGHT_SHIFT)
    __iand__ = _in_place(logic.AND)
    __ior__ = _in_place(logic.OR)
    __ixor__ = _in_place(logic.XOR)

    def __ipow__(self, exponent: object) -> Self:
        _require_square(exponent)
        return self.__imul__(self)

    def __imatmul__(self, other: object) -> Self:
        product = self @ other
        if not self._is_mutable():
            return product
        if product.shape != self.shape:
            raise ValueError(f"@= cannot put a product of shape {product.shape} into {self.shape}")
        return self._operate(signs.POSITIVE, (product,), self)
