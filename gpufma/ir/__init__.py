"""What to compute: jobs, programs, tracing and passes. Nothing here knows a device."""
