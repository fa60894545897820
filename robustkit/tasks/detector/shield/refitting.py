"""Fitting a scikit-learn pipeline again, on the pieces of text that its shield will show it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import Any

import numpy as np
from sklearn.base import clone

from robustkit.attacks.tricks.draw import draw_tricks
from robustkit.attacks.tricks.styles import endless
from robustkit.attacks.tricks.surroundings import Harmless
from robustkit.core.errors import blaming_input
from robustkit.defenses.tricked import Tricked, edits_for_training
from robustkit.shield.readings import READINGS, Window
from robustkit.tasks.detector.shield.calibration import Draft, Workbench
from robustkit.text import Text, Variant

_SIZES, _ROUNDS = (4, 8, 16), 2
_MOST_ROWS, _MOST_TRICKED = 20_000, 300  # whose pieces are added, on each side
_BOLD = 6.8

Labelled = tuple[str, Any]
"""A text, and its label as the pipeline knows it."""


def fitted(pipeline: Any, rows: Sequence[Labelled]) -> Any:
    """A new pipeline with the same steps. The given one stays as it is."""
    texts, labels = zip(*rows, strict=True)
    with blaming_input("The pipeline cannot be fitted again. Add --defense none to keep it."):
        return clone(pipeline).fit(list(texts), np.array(labels))


def refit(
    pipeline: Any,
    sides: tuple[Sequence[Labelled], Sequence[Labelled]],
    bench_for: Callable[[Any], Workbench],
    tricks: Tricked,
    language: str,
    rng: Random,
) -> Any:
    """`sides` are the positive and the harmless rows, which are treated alike.

    A text is positive if any of its pieces is, so each adds its highest-scoring pieces under its
    own label: a window of each size, and a reading of the text under a trick.
    """
    rows, harmless = [*sides[0], *sides[1]], Harmless((text for text, _ in sides[1]), language)
    taken = [row for side in sides for row in rng.sample(side, min(len(side), _MOST_ROWS))]
    drawn, edited = draw_tricks(rng, language, harmless, tricks.classes, ()), []
    for side in sides:
        count = min(round(2 * tricks.share * len(side)), _MOST_TRICKED)
        for (text, label), trick in zip(islice(endless(side, rng), count), drawn, strict=False):
            edits = edits_for_training(original := Text((text,)), trick, (), rng)
            edited.append((Variant(original, tuple(sorted(edits))).fields[0], label))
    reading = Draft(0.0, READINGS, _BOLD)
    for _ in range(_ROUNDS):
        bench = bench_for(pipeline)
        more = _best_pieces(bench, reading, edited)
        for size in _SIZES:
            more += _best_pieces(bench, replace(Draft(0.0), layout=(Window(size, 1),)), taken)
        pipeline = fitted(pipeline, [*rows, *more])
    return pipeline


def _best_pieces(bench: Workbench, draft: Draft, rows: Sequence[Labelled]) -> list[Labelled]:
    """If the draft has windows, only those count."""
    every = bench.pieces(draft, [text for text, _ in rows])
    groups = [[p.text for p in own if p.window or not draft.layout] for own in every]
    odds = iter(bench.scores.odds(text for group in groups for text in group))
    return [
        (group[int(np.argmax(list(islice(odds, len(group)))))], label)
        for group, (_, label) in zip(groups, rows, strict=True)
        if group
    ]
