"""Stored pickles of Arrays name `reopen` here."""

from gpufma.placement.selection import reopen

__all__ = ["reopen"]
