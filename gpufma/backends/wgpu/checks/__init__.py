"""Canaries and self-checks, which find out what a driver really computes."""
