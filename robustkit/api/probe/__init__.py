"""The `probe` and `explain` verbs, with a planner for each family of probes."""
