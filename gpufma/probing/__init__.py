"""Finds out what a driver really computes."""
