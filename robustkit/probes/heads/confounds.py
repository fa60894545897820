"""Zhao & Bethard's check that a head does not merely attend to nearby words.

A word's attention on the anchor is regressed on whether the word is related and on its distance.
The best head is known only at the end, so each sentence saves the sums of squares and products of
every head.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robustkit.data.corpora import Sentence
from robustkit.models.logits import Array
from robustkit.probes.heads.scores import GROUPS
from robustkit.runs.heads import RegressionSums, SentenceRow
from robustkit.runs.stats import Estimate, exact, jackknife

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
    """One corpus's sums, kept in groups of sentences for jackknife intervals."""

    def __init__(self) -> None:
        self._sentences = 0
        self._groups: list[Array] = []

    def add(self, row: SentenceRow) -> None:
        if row.regression is None:  # format 1 did not save the sums
            return
        sums = [np.array(each) for each in dict(row.regression).values()]
        self._groups = self._groups or [np.zeros((GROUPS, *each.shape)) for each in sums]
        self._sentences += 1
        for groups, own in zip(self._groups, sums, strict=True):
            groups[row.index % GROUPS] += own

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
