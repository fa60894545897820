"""Each command's summary for a terminal."""
