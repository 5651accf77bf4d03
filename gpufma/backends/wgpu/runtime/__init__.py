"""Adapters, buffers, transfers and dispatches."""
