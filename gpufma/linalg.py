"""As `numpy.linalg`, for what gpufma has of it."""

from gpufma.algorithms.statistics import norm

__all__ = ["norm"]
