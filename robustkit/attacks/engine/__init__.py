"""The engine, which runs a recipe on a row."""
