"""The helper models that attacks use in addition to the victim."""
