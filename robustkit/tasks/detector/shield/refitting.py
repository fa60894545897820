"""Fitting a scikit-learn pipeline again, on the pieces of text that its shield will show it."""

from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from robustkit.attacks.tricks.draw import draw_tricks
from robustkit.attacks.tricks.styles import endless
from robustkit.attacks.tricks.surroundings import Harmless
from robustkit.core.hashing import seeded
from robustkit.defenses.tricked import Tricked, edits_for_training
from robustkit.inputs.task import ShieldOrder
from robustkit.models.sklearn import EstimatorModel
from robustkit.shield.readings import READINGS, Window
from robustkit.shield.suspicious import Daring
from robustkit.tasks.detector.shield.calibration import Draft, Workbench
from robustkit.text import Text, Variant

_SIZES, _BESIDE = (4, 8), 6  # the words in a window, and on each side of a text
_RUN, _LONGEST_RUN = 12, 2000  # the harmless rows in a long text, and its characters
_MOST_ROWS, _MOST_TRICKED = 20_000, 300  # whose pieces are added, on each side
_DARING = Daring(6.8, 0.3)

Labelled = tuple[str, int]


class Refitter:
    """Makes new pipelines with the steps of `model`, which stays as it is."""

    def __init__(self, model: EstimatorModel, order: ShieldOrder, seed: int) -> None:
        self._model, self._order, self._rng = model, order, seeded("training", seed)
        self._train, self._dev = ([(t, y) for (t,), y in rows] for rows in (order.train, order.dev))

    def plain(self, with_dev: bool) -> Any:
        """Fitted on the rows as they are."""
        return self._model.fitted_again([*self._train, *(self._dev if with_dev else ())])

    def hardened(self, bench: Workbench, tricks: Tricked, spared: Container[str]) -> Any:
        """Both sides add their rows among harmless words, and the strongest reading under a trick.

        Harmless rows also add their strongest windows, which lowers the score that a window must
        beat. The windows of positive rows would raise it, since they stake all on single words.
        The `spared` rows are left out, so that they can show the false positives that remain.
        """
        rng, positive = self._rng, bench.scores.detector.positive
        used = [row for row in self._train if row[0] not in spared]
        sides = [[row for row in used if (row[1] in positive) == s] for s in (True, False)]
        caught, harmless = (rng.sample(side, min(len(side), _MOST_ROWS)) for side in sides)
        words = " ".join(text for text, _ in harmless).split()

        def beside() -> str:
            start = rng.randrange(len(words) or 1)
            return " ".join(words[start : start + _BESIDE])

        more = [(f"{beside()} {text} {beside()}", label) for text, label in (*caught, *harmless)]
        for _ in harmless:  # or a text would come to count as positive just for being long
            run = rng.choices(harmless, k=rng.randint(2, _RUN))
            more.append((" ".join(text for text, _ in run)[:_LONGEST_RUN], run[0][1]))
        tricked = list(self._tricked(sides, tricks))
        more += _best_pieces(bench, Draft(0.0, READINGS, _DARING), tricked)
        for size in _SIZES:
            more += _best_pieces(bench, Draft(0.0, layout=(Window(size, 1),)), harmless)
        return self._model.fitted_again([*used, *more])

    def _tricked(self, sides: Sequence[Sequence[Labelled]], tricks: Tricked) -> Iterator[Labelled]:
        rng, language = self._rng, self._order.tables["language"]
        harmless = Harmless((text for text, _ in sides[1]), language)
        drawn = draw_tricks(rng, language, harmless, tricks.classes, ())
        for side in sides:
            count = min(round(2 * tricks.share * len(side)), _MOST_TRICKED)
            for (text, label), trick in zip(islice(endless(side, rng), count), drawn, strict=False):
                edits = edits_for_training(original := Text((text,)), trick, (), rng)
                yield Variant(original, tuple(sorted(edits))).fields[0], label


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
