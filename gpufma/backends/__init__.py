"""What runs a job: one protocol, and an implementation for each kind of device."""
