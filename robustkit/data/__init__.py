"""Readers for labelled texts, from files and from Python objects."""
