"""Scores pooled over a corpus as its lines come, in memory that does not grow with it."""

from collections.abc import Callable

import numpy as np

from robustkit.models.logits import Array
from robustkit.runs.heads import CorpusScores, HeadScore, SentenceRow
from robustkit.runs.stats import Estimate, jackknife

MEASURES = ("f1", "precision", "recall")

_GROUPS = 30

Scores = dict[str, Array]
"""For `heads`, `baselines` and perhaps `tuned`: [measure, layer, head]."""
Figure = Callable[[Scores, int], float]
"""A number from the scores, for one of the measures."""


class HeadCounts:
    """Counts are kept for 30 groups of sentences, so that any figure has a jackknife interval."""

    def __init__(self, name: str) -> None:
        self.name, self.sentences, self.frames = name, 0, 0
        self._counts: dict[str, Array] = {}

    def add(self, row: SentenceRow) -> None:
        self.sentences, self.frames = self.sentences + 1, self.frames + row.frames
        for part in ("heads", "tuned", "baselines"):
            if counts := getattr(row, part):
                own = np.array(np.broadcast_arrays(counts.correct, counts.predicted, row.related))
                if part not in self._counts:
                    self._counts[part] = np.zeros((_GROUPS, *own.shape))
                self._counts[part][row.index % _GROUPS] += own

    def scores(self, without: int | None = None) -> Scores:
        found = {}
        for part, groups in self._counts.items():
            correct, predicted, related = groups.sum(0) - (
                0 if without is None else groups[without]
            )
            totals = np.array([(predicted + related) / 2, predicted, related])
            found[part] = correct / np.maximum(totals, 0.5)  # nothing out of nothing is 0
        return found

    def estimate(self, figure: Figure, measure: int = 0, least: float = 0) -> Estimate:
        used = np.flatnonzero(self._counts["baselines"].any(axis=(1, 2, 3))).tolist()
        partial = [figure(self.scores(group), measure) for group in used]
        return jackknife(figure(self.scores(), measure), partial, self.sentences, least, 1)

    def record(self) -> CorpusScores:
        heads = {part: listed(scores) for part, scores in self.scores().items()}
        return CorpusScores(
            name=self.name,
            sentences=self.sentences,
            frames=self.frames,
            heads=heads["heads"],
            tuned=heads.get("tuned"),
        )


def listed(scores: Array) -> list[HeadScore]:
    return [
        HeadScore(layer=i + 1, head=j + 1, **dict(zip(MEASURES, scores[:, i, j], strict=True)))
        for i, j in np.ndindex(scores.shape[1:])
    ]


def f1_grid(heads: list[HeadScore]) -> Array:
    return np.reshape([each.f1 for each in heads], (heads[-1].layer, -1))


def best_head(f1: Array) -> tuple[int, int]:
    layer, head = np.unravel_index(f1.argmax(), f1.shape)
    return int(layer), int(head)


def head_name(head: tuple[int, int]) -> str:
    return f"{head[0] + 1}-{head[1] + 1}"
