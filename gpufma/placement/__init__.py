"""`Device`, and the choice among devices. The name `devices` belongs to a public function."""
