"""The version of gpufma."""

__version__ = "0.1.0"
