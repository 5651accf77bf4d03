"""Compiles that text, and runs it on all cores."""
