"""Fitting a detector's shield: its watch list, readings, threshold and windows."""
