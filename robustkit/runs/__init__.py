"""The run folder: its typed records, resuming, and the statistics drawn from it."""
