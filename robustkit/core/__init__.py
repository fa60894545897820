"""Errors, registries, seeds and fingerprints: what every other layer shares."""
