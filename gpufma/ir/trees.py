"""Nested results and loop states: tuples, lists, dicts and pairs of values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from gpufma.ir.pairs import Pair


def children(tree: object) -> Sequence[object] | None:
    if isinstance(tree, Pair):
        return tree.hi, tree.lo
    if isinstance(tree, dict):
        return list(tree.values())
    return tree if isinstance(tree, tuple | list) else None


def leaves(tree: object) -> list[Any]:
    parts = children(tree)
    return [tree] if parts is None else [leaf for part in parts for leaf in leaves(part)]


def with_children(like: Any, parts: Sequence[object]) -> object:
    if isinstance(like, Pair):
        return like._from_words(*parts)
    if isinstance(like, dict):
        return dict(zip(like, parts))
    return like._make(parts) if hasattr(like, "_make") else type(like)(parts)


def in_order_of(like: object, tree: object) -> object:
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


def rebuild(like: object, new_leaves: Iterator[object]) -> Any:
    """A tree of the shape of `like`."""
    parts = children(like)
    if parts is None:
        return next(new_leaves)
    return with_children(like, [rebuild(part, new_leaves) for part in parts])
