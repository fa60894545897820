"""The `train` verb, and the setup that `harden` and the retraining probes share."""
