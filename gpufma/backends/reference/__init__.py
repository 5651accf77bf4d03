"""Runs jobs with NumPy: the host, and the oracle of every other back end."""
