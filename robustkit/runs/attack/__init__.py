"""An attack's records, and the summary, flags, gates and comparisons that follow from them."""
