"""Where candidate edits come from."""
