"""A probe's run, with a planner for each family of probes."""
