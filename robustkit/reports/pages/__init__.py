"""A page for each kind of run, as blocks that any format can write."""
