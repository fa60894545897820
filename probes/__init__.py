"""Studies of the probe engine."""
