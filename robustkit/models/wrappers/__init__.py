"""Models that add a step to another model: preprocessing, thresholds and smoothing."""
