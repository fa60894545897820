"""Precision, recall and F1 of each head, accumulated over a corpus in constant memory."""

from collections.abc import Callable

import numpy as np

from robustkit.models.logits import Array
from robustkit.runs.heads import CorpusScores, HeadScore, SentenceRow
from robustkit.runs.stats import Estimate, jackknife

MEASURES = ("f1", "precision", "recall")
GROUPS = 30

Scores = dict[str, Array]
"""Arrays [measure, layer, head] under the keys `heads`, `baselines` and, if given, `tuned`."""
Figure = Callable[[Scores, int], float]
"""A function that computes one number from the scores and an index into `MEASURES`."""


class HeadCounts:
    """One corpus's counts, kept in 30 groups of sentences for jackknife intervals."""

    def __init__(self, name: str) -> None:
        self.name, self.sentences, self.frames = name, 0, 0
        self._counts: dict[str, Array] = {}

    def add(self, row: SentenceRow) -> None:
        self.sentences, self.frames = self.sentences + 1, self.frames + row.frames
        for part in ("heads", "tuned", "baselines"):
            if counts := getattr(row, part):
                own = np.array(np.broadcast_arrays(counts.correct, counts.predicted, row.related))
                if part not in self._counts:
                    self._counts[part] = np.zeros((GROUPS, *own.shape))
                self._counts[part][row.index % GROUPS] += own

    def scores(self, without: int | None = None) -> Scores:
        """Compute the scores, leaving out the group `without` if one is given."""
        found = {}
        for part, groups in self._counts.items():
            correct, predicted, related = groups.sum(0) - (
                0 if without is None else groups[without]
            )
            totals = np.array([(predicted + related) / 2, predicted, related])
            found[part] = correct / np.maximum(totals, 0.5)  # so that 0 / 0 gives 0
        return found

    def estimate(self, figure: Figure, measure: int = 0, least: float = 0) -> Estimate:
        """Compute a figure with its jackknife interval, which is clipped to [`least`, 1]."""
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
    """Turn scores [measure, layer, head] into one record for each head."""
    return [
        HeadScore(layer=i + 1, head=j + 1, **dict(zip(MEASURES, scores[:, i, j], strict=True)))
        for i, j in np.ndindex(scores.shape[1:])
    ]


def score_grid(heads: list[HeadScore], measure: str = "f1") -> Array:
    """Return one of the heads' `MEASURES` as an array [layer, head]."""
    return np.reshape([getattr(each, measure) for each in heads], (heads[-1].layer, -1))


def named_for(measure: str, name: str) -> str:
    """Name a row of a table whose columns are not the measures. F1 has the bare name."""
    return name if measure == "f1" else f"{name}, {measure}"


def best_head(f1: Array) -> tuple[int, int]:
    layer, head = np.unravel_index(f1.argmax(), f1.shape)
    return int(layer), int(head)


def head_name(head: tuple[int, int]) -> str:
    """Name a head as `layer-head`, both counted from 1."""
    return f"{head[0] + 1}-{head[1] + 1}"
