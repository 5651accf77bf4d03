"""The probe's report, and `verify`."""
