"""Runs jobs with NumPy's integers: the oracle of the other back ends, and the last resort."""
