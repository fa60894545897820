"""Errors, registries, seeds and fingerprints: what every other layer shares."""

__version__ = "0.3.0"
