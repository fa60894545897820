"""The helper models that attacks consult beside the victim."""
