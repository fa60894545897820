"""Each head's precision, recall, F1 and regression, summed over a corpus in constant memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from robustkit.data.corpora import Sentence
from robustkit.models.logits import Array
from robustkit.runs.heads import CorpusScores, HeadScore, RegressionSums, SentenceRow
from robustkit.runs.stats import Estimate, exact, jackknife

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
        self.regression = Regression()

    def add(self, row: SentenceRow) -> None:
        self.sentences, self.frames = self.sentences + 1, self.frames + row.frames
        if row.regression:  # format 1 did not save the sums
            self.regression.add(row.index, row.regression)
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
            left_out = 0 if without is None else groups[without]
            correct, predicted, related = groups.sum(0) - left_out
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


_CONSTANT, RELATED = 0, 1
DISTANCES = {"distance": 2, "1/distance": 3}
"""Each measure of distance, with its place among the terms."""

_DIGITS = 5


class Effect(NamedTuple):
    """One term's coefficient, the sum of squares lost by dropping it, and the F-test's p-value."""

    coefficient: Estimate
    sum_of_squares: Estimate | None
    anova_p: Estimate | None


def regression_sums(sentence: Sentence, attention: Array) -> RegressionSums:
    """Sum over the sentence's frames. `attention` is [layer, head, word, word]."""
    words, terms, values = np.arange(len(sentence.words)), [], []
    for frame in sentence.frames:
        others = np.setdiff1d(words, frame.anchor)
        distance = abs(np.subtract.outer(others, frame.anchor)).min(axis=1)
        columns = [np.ones(len(others)), np.isin(others, frame.related), distance, 1 / distance]
        terms.append(np.stack(columns, axis=1))
        values.append(attention[..., frame.anchor].sum(axis=-1, dtype=float)[..., others])
    x, y = np.concatenate(terms), np.concatenate(values, axis=-1)
    xx, xy, yy = (each.round(_DIGITS).tolist() for each in (x.T @ x, y @ x, (y * y).sum(axis=-1)))
    return RegressionSums(xx=xx, xy=xy, yy=yy)


class Regression:
    """Zhao & Bethard's check that a head does not merely attend to nearby words.

    A word's attention on the anchor is regressed on whether the word is related and on its
    distance. The best head is known only at the end, so each sentence saves the sums of squares and
    products of every head. One corpus's sums are kept here in groups, for jackknife intervals.
    """

    def __init__(self) -> None:
        self._sentences = 0
        self._groups: list[Array] = []

    def add(self, index: int, sentence: RegressionSums) -> None:
        sums = [np.array(each) for each in dict(sentence).values()]
        self._groups = self._groups or [np.zeros((GROUPS, *each.shape)) for each in sums]
        self._sentences += 1
        for groups, own in zip(self._groups, sums, strict=True):
            groups[index % GROUPS] += own

    def effects(self, head: tuple[int, int], distance: int) -> dict[int, Effect]:
        """Fit one head, and drop each term in turn. Empty if the words do not determine the fit."""
        from scipy.special import fdtrc

        terms = [_CONSTANT, RELATED, distance]
        if not self._groups or (whole := self._fit(head, terms)) is None:
            return {}
        coefficients, residual = whole
        words = self._groups[0][:, _CONSTANT, _CONSTANT]
        fits = [self._fit(head, terms, group) for group in np.flatnonzero(words).tolist()]
        partial = [fit[0] for fit in fits if fit] if all(fits) else []
        freedom, found = words.sum() - len(terms), {}
        for place, term in enumerate(terms[1:], 1):
            reduced = self._fit(head, [other for other in terms if other != term])
            assert reduced is not None
            lost = max(reduced[1] - residual, 0)
            p = fdtrc(1, freedom, lost / residual * freedom) if freedom and residual > 0 else None
            others = [each[place] for each in partial]
            coefficient = jackknife(coefficients[place], others, self._sentences, -np.inf, np.inf)
            found[term] = Effect(coefficient, exact(lost), exact(p))
        return found

    def _fit(
        self, head: tuple[int, int], terms: Sequence[int], without: int | None = None
    ) -> tuple[Array, float] | None:
        """Return the coefficients and the residual sum of squares."""
        kept = np.arange(GROUPS) != without
        xx, xy, yy = (groups[kept].sum(axis=0) for groups in self._groups)
        xx, xy = xx[np.ix_(terms, terms)], xy[head][terms]
        if np.linalg.matrix_rank(xx, tol=10.0 ** (2 - _DIGITS)) < len(terms):
            return None
        coefficients = np.asarray(np.linalg.solve(xx, xy), dtype=float)
        return coefficients, float(yy[head] - coefficients @ xy)
