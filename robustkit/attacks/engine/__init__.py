"""Runs a search on a row. It enforces the limits and the budget, and confirms each flip."""
