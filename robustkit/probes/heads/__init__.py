"""Which heads point from related words to their anchor (Zhao & Bethard 2020)."""
