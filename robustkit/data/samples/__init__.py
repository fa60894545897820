"""Sentences that ship with the package. A model wrote and labelled them for this project."""

from pathlib import Path

REVIEWS = Path(__file__).with_name("reviews.csv")
NEGATIONS = Path(__file__).with_name("negations.jsonl")
