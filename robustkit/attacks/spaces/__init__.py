"""Search spaces, which propose the candidate edits for each word."""
