"""Classifiers that answer by a vote over noised copies of a text."""
