"""Accurate arithmetic, written once on top of the primitives."""
