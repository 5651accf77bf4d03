"""Nested results and loop states, and the operators that all kinds of value share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gpufma.core.types import FLOAT32, FLOAT64, Format, Rounding, format_of, promote

# Operations that are another one with its two operands exchanged.
MIRRORED = {"greater": "less", "greater_equal": "less_equal"}


def _binary(op: str, reflected: bool = False) -> Callable[[Operators, Any], Any]:
    def method(self: Operators, other: Any) -> Any:
        return self._operate(op, *((other, self) if reflected else (self, other)))

    return method


def _unary(op: str) -> Callable[[Operators], Any]:
    return lambda self: self._operate(op, self)


UFUNCS = {
    "absolute": "abs", "fabs": "abs",
    **dict.fromkeys(("logical_and", "bitwise_and"), "and"),
    **dict.fromkeys(("logical_or", "bitwise_or"), "or"),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), "xor"),
    **dict.fromkeys(("logical_not", "invert"), "not"),
    **{name: name for name in (
        "add", "subtract", "multiply", "divide", "sqrt", "negative", "copysign", "floor", "rint",
        "fmin", "fmax", "isnan", "isfinite", "less", "less_equal", "equal", "not_equal", *MIRRORED,
        "matmul", "vecdot",
    )},
}  # fmt: skip


def unsupported(name: str) -> TypeError:
    return TypeError(
        f"gpufma has no exact {name}; write it with gpufma's operations (+ - * /, fma, sqrt, "
        "where, fmin, floor, polyval and so on), or apply it to np.asarray(x) outside any kernel"
    )


def _require_square(exponent: Any) -> None:
    if type(exponent) not in (int, float) or exponent != 2:
        raise TypeError("only x**2 rounds once; write other powers as x * x * x or gpufma.sqrt(x)")


class Operators:
    """Maps Python's operators and NumPy's ufuncs to gpufma's operations."""

    __slots__ = ()
    __pandas_priority__ = 5000  # above a DataFrame's, so that pandas hands operators to us

    def _operate(self, op: str, *operands: Any, out: Any = None) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", True)
    __and__, __rand__ = _binary("and"), _binary("and", True)
    __or__, __ror__ = _binary("or"), _binary("or", True)
    __xor__, __rxor__ = _binary("xor"), _binary("xor", True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")
    __neg__, __abs__, __invert__ = _unary("negative"), _unary("abs"), _unary("not")
    __pos__ = _unary("copy")

    def __pow__(self, exponent: Any) -> Any:
        _require_square(exponent)
        return self * self

    def __rpow__(self, base: Any) -> Any:
        raise unsupported("power")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__
        (out,) = options.pop("out", [None])[:1]
        if name not in UFUNCS or method != "__call__":
            raise unsupported(f"np.{name}" + f".{method}" * (method != "__call__"))
        if options:
            raise TypeError(f"gpufma does not take {', '.join(options)}= in np.{name}")
        return self._operate(UFUNCS[name], *operands, out=out)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if name == "where" and len(args) == 3:
            return self._operate("where", *args)
        if name in ("shape", "ndim", "size") and len(args) == 1 and not options:
            return getattr(self, name)
        raise TypeError(
            f"{function.__module__.replace('numpy', 'np', 1)}.{name} does not take "
            "gpufma's values; use gpufma's own function if there is one, or download "
            "with np.asarray(x) outside any kernel"
        )


def _in_place(op: str) -> Callable[[InPlace, Any], Any]:
    return lambda self, other: self._operate(
        op, self, other, out=self if self._is_mutable() else None
    )


class InPlace(Operators):
    """Adds the in-place operators. On an immutable value they give a new one, as for a float."""

    __slots__ = ()

    def _is_mutable(self) -> bool:
        raise NotImplementedError

    __iadd__, __isub__ = _in_place("add"), _in_place("subtract")
    __imul__, __itruediv__ = _in_place("multiply"), _in_place("divide")
    __iand__, __ior__, __ixor__ = _in_place("and"), _in_place("or"), _in_place("xor")

    def __ipow__(self, exponent: Any) -> Any:
        _require_square(exponent)
        return self.__imul__(self)

    def __imatmul__(self: Any, other: Any) -> Any:
        product = self @ other
        if not self._is_mutable():
            return product
        if product.shape != self.shape:
            raise ValueError(f"@= cannot put a product of shape {product.shape} into {self.shape}")
        self._operate("copy", product, out=self)
        return self


class Pair(InPlace):
    """A number held as two words. A subclass supplies the arithmetic, which runs while tracing."""

    __slots__ = ("hi", "lo")
    hi: Any
    lo: Any

    @classmethod
    def _from_words(cls, hi: Any, lo: Any) -> Any:
        pair = object.__new__(cls)
        pair.hi, pair.lo = hi, lo
        return pair

    @classmethod
    def _normalised(cls, hi: Any, lo: Any, device: Any) -> Pair:
        """From arrays of a rounded number and of its rounded remainder, which it overwrites."""
        raise NotImplementedError

    @classmethod
    def _lift(cls, value: Any, fmt: Format) -> Pair:
        """A traced value or a Python scalar as two words of `fmt`."""
        raise NotImplementedError

    @classmethod
    def _trace(cls, op: str, operands: Sequence[Any], rounding: Rounding, target: Any) -> Any:
        """Apply `op` to operands of which at least one is a pair."""
        raise NotImplementedError


class PairType(NamedTuple):
    """The dtype of a pair."""

    pair: type[Pair]
    word: Format

    @property
    def suffix(self) -> str:
        return f"dw{self.word.suffix}"

    def __repr__(self) -> str:
        return f"{self.pair.__name__}[{self.word.name!r}]"


def pair_type(dtype: Any, like: Any = None) -> PairType | None:
    """`dtype` if it is a pair's. The bare class takes its words' format from `like`."""
    if isinstance(dtype, type) and issubclass(dtype, Pair):
        own = getattr(like.hi if isinstance(like, Pair) else like, "dtype", FLOAT64.dtype)
        return PairType(dtype, promote([format_of(own), FLOAT32]))
    return dtype if isinstance(dtype, PairType) else None


def children(tree: Any) -> Sequence[Any] | None:
    if isinstance(tree, Pair):
        return tree.hi, tree.lo
    if isinstance(tree, dict):
        return list(tree.values())
    return tree if isinstance(tree, tuple | list) else None


def leaves(tree: Any) -> list[Any]:
    parts = children(tree)
    return [tree] if parts is None else [leaf for part in parts for leaf in leaves(part)]


def with_children(like: Any, parts: Sequence[Any]) -> Any:
    if isinstance(like, Pair):
        return like._from_words(*parts)
    if isinstance(like, dict):
        return dict(zip(like, parts))
    return like._make(parts) if hasattr(like, "_make") else type(like)(parts)


def in_order_of(like: Any, tree: Any) -> Any:
    """`tree`, with each dict in the order of the keys of its counterpart in `like`."""
    if isinstance(like, dict) or isinstance(tree, dict):
        if not (isinstance(like, dict) and isinstance(tree, dict) and like.keys() == tree.keys()):
            found = list(tree) if isinstance(tree, dict) else type(tree).__name__
            wanted = f"a dict with the keys {list(like)}" if isinstance(like, dict) else "no dict"
            raise TypeError(f"expected {wanted}, not {found}")
        return {key: in_order_of(like[key], tree[key]) for key in like}
    own, parts = children(like), children(tree)
    if own is None or parts is None or len(own) != len(parts):
        return tree
    return with_children(tree, list(map(in_order_of, own, parts)))


def rebuild(like: Any, new_leaves: Iterator[Any]) -> Any:
    """A tree of the shape of `like`."""
    parts = children(like)
    if parts is None:
        return next(new_leaves)
    return with_children(like, [rebuild(part, new_leaves) for part in parts])
