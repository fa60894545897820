"""The attack `tricks`, which does to a text what a person would try on a filter.

`styles.py` draws disguises of words, `surroundings.py` what is put around a text, and `draw.py` a
run's tricks from both. `search.py` tries them on a row, in the order that `pilot.py` has learned.
"""
