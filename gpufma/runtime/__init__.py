"""The only importer of wgpu: adapters, buffers, transfers and dispatches."""
