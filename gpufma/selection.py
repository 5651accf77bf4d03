"""Stored pickles of Arrays name `reopen` here."""

from gpufma.placement.device import Device as reopen

__all__ = ["reopen"]
