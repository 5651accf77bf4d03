"""What to compute. Nothing here knows a device."""
