"""Runs jobs as WGSL, on an adapter. Only `runtime` and what imports it load wgpu."""
