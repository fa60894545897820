"""Builders of the bundled tables."""
