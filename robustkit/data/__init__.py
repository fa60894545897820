"""Readers for labelled texts, from files and from Python objects."""

from pathlib import Path

# Sentences that ship with the package. A model wrote and labelled them for this project.
REVIEWS = Path(__file__).with_name("samples") / "reviews.csv"
NEGATIONS = Path(__file__).with_name("samples") / "negations.jsonl"
