"""Stored pickles of Arrays name `asarray` here."""

from gpufma.array.array import asarray

__all__ = ["asarray"]
